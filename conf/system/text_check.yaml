# The HMMs that check what was said. They keep closer to the speaker than a verifier may.
_target_: spkver.systems.HmmSystem
adaptation:
  - _target_: spkver.adaptation.Mllr
    prior_frames: 100.0
    variances: none
  - _target_: spkver.adaptation.Map
    tau: 3.0
