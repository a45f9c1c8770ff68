"""Run the command as ``python -m penopt``."""

import sys

from penopt.cli import main

if __name__ == "__main__":
    sys.exit(main())
