from spkver.cli.main import main

raise SystemExit(main())
