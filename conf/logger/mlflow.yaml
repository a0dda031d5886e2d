_target_: lightning.pytorch.loggers.MLFlowLogger
experiment_name: spkver
run_name: ${out}
tracking_uri: sqlite:///mlflow.db # or a server's URL
