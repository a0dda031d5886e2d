# Eigenchannel compensation with cosine scoring, on one mixture.
_target_: spkver.systems.EigenchannelSystem
trainer:
  _target_: spkver.systems.GmmTrainer
beam: 0.0 # one state has one path,
silence: true # and no silence
usual:
  model: { gaussians: 64 }
