# Phonetic HMMs, adapted by MAP.
_target_: spkver.systems.HmmSystem
adaptation:
  _target_: spkver.adaptation.Map
