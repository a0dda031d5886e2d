# Phonetic HMMs, estimated again from each speaker's phrases.
_target_: spkver.systems.HmmSystem
adaptation:
  _target_: spkver.adaptation.BaumWelch
