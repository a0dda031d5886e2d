_target_: lightning.pytorch.loggers.CSVLogger
save_dir: ${out}
name: csv
