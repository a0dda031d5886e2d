"""Text-dependent speaker verification with phonetic HMMs."""

__version__ = "0.1.0"
