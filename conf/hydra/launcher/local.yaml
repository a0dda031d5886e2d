# A worker for each of this machine's GPUs or, with none or with device=cpu, for each core.
_target_: hydra_plugins.spkver_sweeps.Local
jobs: null # fewer workers than that, which then have more cores each
