"""Many runs as one answer: the published tables, and reports of sweeps."""
