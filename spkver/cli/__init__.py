"""The `spkver` command, one file for each verb."""
