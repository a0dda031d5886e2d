# The most accurate recipe. experiments/best.md has what each choice gave.
_target_: spkver.systems.FusionSystem
usual:
  normalization: snorm
  calibrate: true
members:
  - &gmm
    system: gmm_jfa
    frontend: &with_mean
      window_ms: 40.0
      filters: 60
      cepstra: 44
      moving_cepstra: 24
      deltas: 2
      pitch: true
      cmn: false
      level: true
    model: { gaussians: 128, channels: 128, softness: 4.0 }
    training: { iterations: 2 }
    augmentation: { background: 2 }
  - system: hmm_jfa
    frontend: *with_mean
    model: { gaussians: 8, channels: 80, softness: 3.0, guide_cepstra: 19 }
    augmentation: { background: 2 }
  - <<: *gmm
    frontend: { <<: *with_mean, spacing: linear }
  - <<: *gmm
    frontend: { filters: 48, cepstra: 36, moving_cepstra: 24, deltas: 2 }
