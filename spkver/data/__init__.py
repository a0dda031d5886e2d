"""Audio, corpora and protocols."""
