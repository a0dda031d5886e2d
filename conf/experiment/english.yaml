# @package _global_
# The model that ships with the package. It hears only the telephone band.
system: best
frontend:
  sample_rate: 8000
  low_hz: 200.0
  high_hz: 3600.0
augmentation:
  background: 1
fusion:
  folds: 3
