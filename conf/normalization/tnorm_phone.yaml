# T-norm of each phone, and then their mean.
_target_: spkver.normalization.TNorm
by: phone
