# The mean of each state's raw score: the control of tnorm_state.
_target_: spkver.normalization.Normalization
by: state
