# MLLR, and then MAP from where that led.
_target_: spkver.systems.HmmSystem
adaptation:
  - _target_: spkver.adaptation.Mllr
    variances: none
  - _target_: spkver.adaptation.Map
