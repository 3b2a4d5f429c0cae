"""Entry point of `python -m saytrack`."""

import sys

from saytrack.cli import main

if __name__ == "__main__":
    sys.exit(main())
