# Ours shifts each state, and then the usual MAP moves each Gaussian.
_target_: spkver.systems.HmmSystem
adaptation:
  - { _target_: state_shift.StateShift, tau: 20.0 }
  - { _target_: spkver.adaptation.Map, tau: "${adaptation.tau}" }
