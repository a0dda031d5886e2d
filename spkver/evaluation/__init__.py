"""Error rates and their plots."""
