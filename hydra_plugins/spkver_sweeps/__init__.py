"""Hydra takes plugins from this namespace only. Their logic is in `spkver.cli.launchers`."""

from spkver.cli import launchers


class Grid(launchers.Grid):
    pass


class Serial(launchers.Serial):
    pass


class Local(launchers.Local):
    pass
