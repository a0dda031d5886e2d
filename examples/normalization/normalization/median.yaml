_target_: median_norm.MedianNorm
tail: 0.25
