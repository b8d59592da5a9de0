"""`python -m scatflow.cli` is `scatflow`."""

import sys

from scatflow.cli.main import main

sys.exit(main())
