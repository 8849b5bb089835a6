"""The `drqn` command as `python -m drqn`."""

from .cli.main import main

raise SystemExit(main())
