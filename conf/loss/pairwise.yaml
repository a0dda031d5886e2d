# Each score should be a good log-likelihood ratio, so that one threshold serves all.
_target_: spkver.training.losses.Pairwise
