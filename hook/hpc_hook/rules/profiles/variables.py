"""Plan the profiles' variables."""

from __future__ import annotations

from hpc_hook.config.profiles import USER, Profiles, requested
from hpc_hook.edits import SetEnv
from hpc_hook.linux.programs import PATH
from hpc_hook.plan import Container, Steps
from hpc_hook.rules.profiles.causes import PROFILE_NOT_APPLIED

# pyxis keeps a task's own values of these from the hook.
_HIDDEN = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")


def plan(container: Container, profiles: Profiles, user: str | None) -> Steps:
    """Set what the user has not, and put the site's entries in front of the user's."""
    own, hidden = _own_values(container)
    values = dict(own)
    for name, profile in profiles.items():
        before = dict(values)
        for key in ("env", "prepend"):
            for variable, value in profile.get(key, {}).items():
                if key == "env" and variable in own:
                    continue
                if USER in value and user is None:
                    evidence = f"profile {name}: {variable} needs the user's name, which is unknown"
                    yield PROFILE_NOT_APPLIED.finding("warning", evidence)
                elif variable in hidden and name not in requested(container):
                    evidence = (
                        f"profile {name}: {variable} would replace a task's own, unseen value"
                    )
                    remedy = f"(user) if the job needs it, export {variable} with {value} in it"
                    yield PROFILE_NOT_APPLIED.finding("warning", evidence, remedy=remedy)
                else:
                    value = value.replace(USER, user or "")
                    rest = values.get(variable, PATH if variable == "PATH" else "")
                    values[variable] = value if key == "env" else _prepended(value, rest)
        if changed := {k: v for k, v in values.items() if before.get(k) != v}:
            yield SetEnv(changed, f"profile {name}")


def _own_values(container: Container) -> tuple[dict[str, str], list[str]]:
    """Give the values that the program would have, and the names whose values cannot be seen."""
    if container.engine.per_task:
        return container.env, []
    # Tasks that join the container keep each variable that it does not set.
    inherited = {k: v for k, v in container.launcher.items() if k not in _HIDDEN}
    return inherited | container.env, [name for name in _HIDDEN if name not in container.env]


def _prepended(front: str, rest: str) -> str:
    if not (front and rest):
        return front or rest  # An empty entry would stand for the working folder.
    entries = front.split(":")
    return ":".join([*entries, *(entry for entry in rest.split(":") if entry not in entries)])
