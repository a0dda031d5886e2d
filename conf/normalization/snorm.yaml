# The mean of T-norm and Z-norm.
_target_: spkver.normalization.SNorm
