# S-norm by the highest half of the cohort's scores.
_target_: spkver.normalization.SNorm
adaptive: true
