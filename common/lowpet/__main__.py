"""`python -m lowpet`, the form that torchrun takes."""

import sys

from lowpet.cli import main

sys.exit(main())
