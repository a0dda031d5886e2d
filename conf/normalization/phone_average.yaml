# The mean of each phone's raw score: the control of tnorm_phone.
_target_: spkver.normalization.Normalization
by: phone
