# Every combination of the swept values.
_target_: hydra_plugins.spkver_sweeps.Grid
max_batch_size: null
params: null
