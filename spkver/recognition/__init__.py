"""Models meet phrases: alignment."""
