"""The node's user accounts."""

from __future__ import annotations

import pwd

from hpc_hook.host import Host, fact


@fact("accounts.name", absent=None, compared=False)
def name(host: Host, uid: str) -> str | None:
    """Look up the name of a uid, which some have not."""
    try:
        return pwd.getpwuid(int(uid)).pw_name
    except KeyError:
        return None
