# It watches the held-out EER.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
_partial_: true
factor: 0.5
patience: 1
