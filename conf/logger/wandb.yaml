_target_: lightning.pytorch.loggers.WandbLogger
project: spkver
name: ${out}
save_dir: ${out}
offline: false
