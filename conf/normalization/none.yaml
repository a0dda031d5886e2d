# Raw scores.
_target_: spkver.normalization.Normalization
