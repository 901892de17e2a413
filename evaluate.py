"""Run `uatr evaluate` with the arguments of this script."""

import sys

from uatr_keras.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
