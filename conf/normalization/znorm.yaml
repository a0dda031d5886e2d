# By the same model on the cohort's utterances.
_target_: spkver.normalization.ZNorm
