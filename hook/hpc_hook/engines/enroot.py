"""enroot and pyxis: one hook, already inside the container's namespaces, plans and acts."""

from __future__ import annotations

import os

from hpc_hook.container import Container, Engine
from hpc_hook.edits import AddDevice, AddMount, RemoveHook, SetEnv
from hpc_hook.engines import DONE, REFUSE, STAND_ASIDE, Call, enroot_files
from hpc_hook.engines.common import Start
from hpc_hook.engines.enroot_files import mount_entry
from hpc_hook.linux.files import MIB, list_optional, read_bytes, read_optional
from hpc_hook.linux.ids import Caller, this_process
from hpc_hook.live import Site, failure, first_visit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from hpc_hook.edits import Edit
    from hpc_hook.findings import Finding
    from hpc_hook.plan import Plan

CAN = ("set-env", "add-mount", "add-device", "remove-hook", "prestart", "createRuntime")
# The guard ends us at 27 s, since other starts wait only 30 s for the rootfs lock.
TIME_LIMIT = 22
MAX_FILE = 4 * MIB
_UNSHARED = {"PID": "pid", "NET": "network", "IPC": "ipc", "UTS": "uts"}


def enroot(call: Call) -> int:
    env = dict(os.environ)
    rootfs, environment = env["ENROOT_ROOTFS"], env["ENROOT_ENVIRON"]
    scratch = os.path.dirname(environment)
    site = Site(os.path.basename(rootfs), rootfs, int(env["ENROOT_PID"]), scratch, joined=True)
    site.stock_env = env
    variables = enroot_files.parse_environment(os.fsdecode(read_bytes(environment, MAX_FILE)))
    # enroot moves the table of what it has mounted aside, and gives the hooks an empty one.
    fstab = read_optional(env["ENROOT_MOUNTS"] + "~", MAX_FILE) or ""
    stock = call.arguments[0] if call.arguments else ""
    start = Start(describe(rootfs, variables, fstab, env, this_process(), stock), site.id)
    if start.applies and not first_visit(site, "enroot", str(call.caller_pid)):
        return DONE  # A user's hooks.d has a copy of this hook.
    handled = start.applies and _apply(start, site, environment)
    start.announce()
    return REFUSE if start.refused else DONE if handled else STAND_ASIDE


def describe(
    rootfs: str,
    variables: dict[str, str],
    fstab: str,
    launcher: dict[str, str],
    caller: Caller,
    stock: str,
) -> Container:
    """The start as an OCI spec. `stock` is the NVIDIA hook that the guard would run after us."""
    injectors = _active_injectors(launcher)
    pyxis = "PYXIS_VERSION" in launcher or "PYXIS_RUNTIME_PATH" in launcher
    unshared = [kind for key, kind in _UNSHARED.items() if launcher.get(f"ENROOT_UNSHARE_{key}")]
    spec = {
        "root": {"path": rootfs},
        "process": {
            "user": {"uid": caller.uid, "gid": caller.gid},
            "env": [f"{name}={value}" for name, value in variables.items()],
        },
        "mounts": enroot_files.mounts_before_hooks(fstab) + _restricted_dev(rootfs, launcher),
        "hooks": {"prestart": [{"path": stock}] if stock and stock not in injectors else []},
        "linux": {"namespaces": [{"type": kind} for kind in ("mount", *unshared)]},
    }
    engine = Engine(
        "pyxis" if pyxis else "enroot",
        CAN,
        per_task=not pyxis,
        own_user_namespace=not pyxis,
        nvidia_dialect="enroot",
        injectors=injectors,
        time_limit=TIME_LIMIT,
    )
    return Container(spec, engine, caller, launcher)


def _restricted_dev(rootfs: str, launcher: dict[str, str]) -> list[dict[str, Any]]:
    """What enroot's 10-devices.sh mounts, which is in no table."""
    if not (launcher.get("ENROOT_RESTRICT_DEV") or launcher.get("ENROOT_UNSHARE_IPC")):
        return []
    if os.path.isdir(f"{rootfs}/dev") and os.path.samefile(f"{rootfs}/dev", "/dev"):
        return []  # This enroot is older than the setting, or the site has removed that hook.
    shm = ("tmpfs", "tmpfs") if launcher.get("ENROOT_UNSHARE_IPC") else ("/dev/shm", "bind")
    return [mount_entry("/dev", "tmpfs", "tmpfs"), mount_entry("/dev/shm", *shm)]


def _active_injectors(launcher: dict[str, str]) -> list[str]:
    bases = (launcher.get(key) for key in ("ENROOT_SYSCONF_PATH", "ENROOT_CONFIG_PATH"))
    hooks = [
        f"{base}/hooks.d/{name}"
        for base in bases
        if base
        for name in list_optional(f"{base}/hooks.d")
        if "nvidia" in name and name.endswith(".sh")
    ]
    active = [path for path in hooks if os.access(path, os.X_OK)]
    return [path for path in active if "nvidia-container-cli" in (read_optional(path) or "")]


def _apply(start: Start, site: Site, environment: str) -> bool:
    """Say whether the GPUs are dealt with, so that the stock hook must not run."""
    plan = start.plan
    start.note(list(_write_variables(plan, environment)))
    # At once: what goes into ENROOT_MOUNTS is mounted after the delegate has run.
    for edit in plan.edits:
        try:
            _mount(edit, site.rootfs)
        except OSError as error:
            start.note([failure(edit, error)])
    progress = start.reach_goals(site)
    replaced = any(isinstance(edit, RemoveHook) for edit in plan.edits)
    return progress.injected or (replaced and not plan.injects())


def _write_variables(plan: Plan, path: str) -> Iterator[Finding]:
    edits = [edit for edit in plan.edits if isinstance(edit, SetEnv)]
    variables = {name: value for edit in edits for name, value in edit.variables.items()}
    lines = {name: enroot_files.environment_line(name, value) for name, value in variables.items()}
    if lines:
        with open(path, "ab") as file:
            # The newline ends whatever an earlier hook left unfinished.
            file.write(os.fsencode("\n" + "".join(filter(None, lines.values()))))
    if left_out := [name for name, line in lines.items() if line is None]:
        from hpc_hook.diagnosis.causes.hook import VARIABLE_NOT_REPRESENTABLE

        yield VARIABLE_NOT_REPRESENTABLE.finding("warning", *left_out)


def _mount(edit: Edit, rootfs: str) -> None:
    if not isinstance(edit, (AddMount, AddDevice)):
        return
    from hpc_hook.linux import mounts
    from hpc_hook.linux.inroot import Root

    root = Root(rootfs)
    if isinstance(edit, AddDevice):
        # A user namespace cannot make device nodes.
        mounts.bind(edit.source or edit.device["path"], root, edit.device["path"])
    elif edit.type == "bind" or {"bind", "rbind"} & set(edit.options):
        mounts.bind(edit.source, root, edit.destination, edit.options)
    else:
        mounts.filesystem(edit.type, root, edit.destination, edit.options)
