# @package _global_
# The thesis's main system: 40 Gaussians, 2 classes, every model on its own unpruned path.
defaults:
  - override /system: hmm_mllr
  - override /frontend: thesis

lexicon:
  alternatives: false
  pause_in_numbers: false
model:
  gaussians: 40
adaptation:
  classes: 2
  gaussians_per_dim: 3
  min_frames: 1000.0
  prior_frames: 0.0
  tau: 16.0
scoring:
  beam: .inf
  silence: true
