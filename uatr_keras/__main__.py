"""Entry point of `python -m uatr_keras`, which is equivalent to `uatr`."""

from uatr_keras.cli import main

raise SystemExit(main())
