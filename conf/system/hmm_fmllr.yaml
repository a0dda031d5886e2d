# Phonetic HMMs that see each speaker's frames through a transform.
_target_: spkver.systems.HmmSystem
adaptation:
  _target_: spkver.adaptation.ConstrainedMllr
