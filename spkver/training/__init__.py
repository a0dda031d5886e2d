"""Speaker-independent training, under Lightning."""
