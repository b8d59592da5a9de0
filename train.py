"""The same as `scatflow train`."""

import sys

from scatflow.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
