"""The modules that hold parameters."""
