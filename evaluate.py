"""The same as `scatflow evaluate`."""

import sys

from scatflow.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
