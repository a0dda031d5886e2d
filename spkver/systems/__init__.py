"""Whole systems that train, enrol and score."""
