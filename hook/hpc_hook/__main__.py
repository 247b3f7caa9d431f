"""`python -m hpc_hook`."""

import sys

from hpc_hook.cli.main import main

sys.exit(main())
