"""The one error that is the input's fault rather than the program's."""


class InputError(Exception):
    """Unreadable or invalid input. The message names the place and is fit for a user."""


def fault(error: Exception) -> str:
    """Say what went wrong and, unless it is the input's fault, at which line of ours."""
    place = error.__traceback__
    if isinstance(error, InputError) or place is None:
        return str(error)
    while place.tb_next:
        place = place.tb_next
    return (
        f"{type(error).__name__}: {error} ({place.tb_frame.f_code.co_filename}:{place.tb_lineno})"
    )
