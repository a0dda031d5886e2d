# One large mixture, adapted by MAP.
_target_: spkver.systems.GmmSystem
adaptation:
  _target_: spkver.adaptation.Map
