"""`python -m bmdp_gym` is the `bmdp` command."""

import sys

from bmdp_gym.cli import main

if __name__ == "__main__":
    sys.exit(main())
