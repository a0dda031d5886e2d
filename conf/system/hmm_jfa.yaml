# Eigenchannel compensation with cosine scoring, on phonetic HMMs.
_target_: spkver.systems.EigenchannelSystem
trainer:
  _target_: spkver.systems.HmmTrainer
usual:
  model: { gaussians: 4 }
