early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: held_out_eer
  patience: 3
