"""Stored models at work: verifying and recognising one recording at a time."""
