# By the cohort's models on the same test.
_target_: spkver.normalization.TNorm
