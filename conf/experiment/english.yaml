# @package _global_
# The model that ships with the package. Triphones check the text, and two mixtures the voice:
# one without each phrase's mean, and one with it, which keeps the timbre and the microphone.
defaults:
  - override /system: fusion

frontend:
  sample_rate: 8000
  low_hz: 100.0
  high_hz: 3800.0
  cepstra: 12
  pause_ms: 150.0
  mean_of: speech
  deltas: 2
model:
  units: triphones
  gaussians: 4
augmentation:
  background: 1
  harsh: true
cohort:
  size: 64
  utterances: 1
text:
  threshold: 150.0
fusion:
  folds: 3
  quality: true
  members:
    - &member
      system: gmm_jfa
      normalization: snorm
      frontend: &detailed
        window_ms: 40.0
        low_hz: 60.0
        high_hz: 3900.0
        filters: 48
        root: 0.15
        dereverb: 0.5
        cepstra: 23
        moving_cepstra: 17
        deltas: 1
        pitch: true
        pause_ms: 50.0
        cmn: false
      model: { gaussians: 128, softness: 2.0 }
      training: { iterations: 2 }
      adaptation: { tau: 6.0 }
      augmentation: { background: 4, cohort: 1 }
    - <<: *member
      frontend: { <<: *detailed, cepstra: 35, cmn: true }
      model: { gaussians: 128, softness: 2.5, channels: 30 }
