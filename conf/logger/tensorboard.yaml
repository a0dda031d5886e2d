# See a whole sweep with: tensorboard --logdir OUT
_target_: lightning.pytorch.loggers.TensorBoardLogger
save_dir: ${out}
name: tensorboard
default_hp_metric: false
