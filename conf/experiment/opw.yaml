# @package _global_
# The recogniser of the paper on observation weighting: semi-continuous half-digit models.
defaults:
  - override /frontend: opw

model:
  units: half_digits
  semicontinuous: true
