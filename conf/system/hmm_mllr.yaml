# Phonetic HMMs whose means move by MLLR: the thesis's main system.
_target_: spkver.systems.HmmSystem
adaptation:
  _target_: spkver.adaptation.Mllr
