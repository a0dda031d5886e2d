# T-norm of each state, and then their mean.
_target_: spkver.normalization.TNorm
by: state
