# The most accurate recipe. experiments/best.md has what each choice gave.
# The two mixtures do best within one sitting, and the HMMs across days and phones. Development
# trials, across sessions if the corpus names any, decide how much each counts.
_target_: spkver.systems.FusionSystem
usual:
  normalization: snorm
  calibrate: true
  fusion: { rule: merit }
members:
  - &gmm
    system: gmm_jfa
    frontend:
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
  - <<: *gmm
    frontend: { filters: 48, cepstra: 36, moving_cepstra: 24, deltas: 2 }
  - &hmm
    system: hmm_jfa
    frontend:
      <<: &detailed
        { window_ms: 32.0, filters: 40, cepstra: 29, moving_cepstra: 15, deltas: 2, pitch: true }
      cmn: false
      level: true
    model: { gaussians: 4, channels: 60, softness: 2.0, guide_cepstra: 12 }
    augmentation: { background: 2 }
  - <<: *hmm
    frontend: { <<: *detailed, spacing: linear, mean_of: speech }
    augmentation: { background: 1 }
  - system: hmm_jfa
    model: { gaussians: 4 }
