"""The errors that many signatures end in.

The C library's words follow a colon in most programs. The ANY_ forms are for calls and paths that
many programs report, each in its own way: they add the error's name and its number.
"""

MISSING = "no such file or directory"
REFUSED = "{operation not permitted|permission denied}"
UNWRITABLE = "{permission denied|read-only file system}"
NO_SPACE = "no space left on device"
NO_MEMORY = "cannot allocate memory"


def _any_form(words: str, name: str, number: int) -> str:
    numbered = [f"{label}{number}" for label in ("errno ", "errno: ", "errno = ", "errno(")]
    return "{" + "|".join([words, name, *numbered]) + "}"


ANY_NOT_PERMITTED = _any_form("operation not permitted", "EPERM", 1)
ANY_MISSING = _any_form("no such file", "ENOENT", 2)
ANY_TRY_AGAIN = _any_form("resource temporarily unavailable", "EAGAIN", 11)
ANY_NO_MEMORY = _any_form(NO_MEMORY, "ENOMEM", 12)
ANY_DENIED = _any_form("permission denied", "EACCES", 13)
ANY_NO_SPACE = _any_form("no space left", "ENOSPC", 28)
