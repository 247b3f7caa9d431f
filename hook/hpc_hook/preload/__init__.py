"""The preload library, whose source is in hook/preload, and what it takes to load it."""

from __future__ import annotations

import os

MACHINE = os.uname().machine
LIBRARY = os.path.join(os.path.dirname(__file__), f"libhpc-hook-{MACHINE}.so")
# The same with a `syscall` of its own, which no container gets that can do without it.
LIBRARY_WITH_KCMP = os.path.join(os.path.dirname(__file__), f"libhpc-hook-kcmp-{MACHINE}.so")

# In the container. Not under /run, which jobs often cover with the host's.
FOLDER = "/.hpc-hook"
LOADED = f"{FOLDER}/libhpc-hook.so"
LIST = "/etc/ld.so.preload"
MAX_LIST = 1 << 16
