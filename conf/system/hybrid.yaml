# `best`, and the pretrained speaker network that `embedding.*` names, adapted to the background.
defaults:
  - best
  - _self_

also:
  - system: embedding
    embedding: { backend: wccn }
    augmentation: { background: 3, harsh: true }
