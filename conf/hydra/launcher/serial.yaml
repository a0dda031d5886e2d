# One cell after another, in this process.
_target_: hydra_plugins.spkver_sweeps.Serial
