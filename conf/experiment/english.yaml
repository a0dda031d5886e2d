# @package _global_
# The model that ships with the package. Triphones check the text, and monophones the voice.
# A plain likelihood ratio is quicker than system=best, and surer of its threshold.
system: fusion
frontend:
  sample_rate: 8000
  low_hz: 100.0
  high_hz: 3800.0
  cepstra: 12
  deltas: 2
model:
  units: triphones
  gaussians: 4
augmentation:
  background: 1
text:
  threshold: 200.0
fusion:
  folds: 4
  elsewhere: true
  members:
    - system: hmm_mllr_map
      frontend: { cepstra: 19, deltas: 1 }
      model: { units: phones, gaussians: 8 }
      scoring: { silence: false }
