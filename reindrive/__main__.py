from reindrive.cli import main

raise SystemExit(main())
