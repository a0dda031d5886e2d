"""Runs the commands given, each a line, in this one process."""

import shlex
import sys

from spkver.cli.main import main

for line in sys.argv[1:]:
    print(f"$ {line}")
    assert main(shlex.split(line)) in (0, 1), line  # 1 is a rejection
