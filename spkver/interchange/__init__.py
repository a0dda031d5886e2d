"""HTK's and Kaldi's features and models."""
