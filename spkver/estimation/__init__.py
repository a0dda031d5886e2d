"""Statistics, and the updates that are pure functions of them."""
