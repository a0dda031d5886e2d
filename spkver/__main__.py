from spkver.cli.main import command

raise SystemExit(command())
