# @package _global_
# The thesis's main system: 40 Gaussians, 2 classes, every model on its own unpruned path.
defaults:
  - override /frontend: thesis

system: hmm_mllr
model:
  gaussians: 40
adaptation:
  classes: 2
  prior_frames: 0.0
scoring:
  beam: .inf
