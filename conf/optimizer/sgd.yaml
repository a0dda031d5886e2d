_target_: torch.optim.SGD
_partial_: true
lr: 0.01
momentum: 0.9
