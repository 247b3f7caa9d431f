"""What `enroot start` would show its hooks, worked out from its files without starting anything."""

from __future__ import annotations

import glob
import os
import re
import shlex

from hpc_hook.base.errors import InputError
from hpc_hook.engines import enroot, enroot_files, enroot_stock
from hpc_hook.job.container import Container
from hpc_hook.linux.files import read_bytes, read_optional
from hpc_hook.linux.ids import Caller, this_process
from hpc_hook.linux.inroot import Root
from hpc_hook.linux.programs import run

SYSCONF = "/etc/enroot"
_FALSE = re.compile("no?|N[oO]?|[fF](alse)?|FALSE")
_SETTING = re.compile(r"^[ \t]*((?:ENROOT|NVIDIA)_[A-Z_]+)[ \t=]+(.*?)\s*$", re.MULTILINE)


def preview(name: str, environment: dict[str, str]) -> Container:
    """Describe the start of a folder, or of a container of `enroot list`."""
    launcher = _settings(environment)
    named = os.path.join(launcher["ENROOT_DATA_PATH"], name)
    rootfs = os.path.realpath(named if "/" not in name and os.path.isdir(named) else name)
    if not os.path.isdir(rootfs):
        raise InputError(
            f"{name}: no such folder, and no such container in {os.path.dirname(named)}"
        )
    image = Root(rootfs)
    variables = _assemble(image, "/etc/environment", "environ.d/*.env", launcher)
    fstab = _assemble(image, "/etc/fstab", "mounts.d/*.fstab", launcher)
    container = enroot.describe(
        rootfs,
        enroot_files.parse_environment(variables),
        fstab,
        launcher,
        _caller(bool(launcher.get("ENROOT_REMAP_ROOT"))),
        calling_stock(launcher["ENROOT_SYSCONF_PATH"]),
    )
    container.engine.will_add_user = True
    return container


def calling_stock(site: str) -> str:
    """Give the path of NVIDIA's hook if it calls ours, or will after `install`."""
    stock = f"{site}/hooks.d/{enroot_stock.NAME}"
    is_installed = os.path.exists(f"{site}/hooks.d/97-hpc-hook.sh")
    calls_us = not is_installed or enroot_stock.CALL in (read_optional(stock) or "")
    return stock if os.access(stock, os.X_OK) and calls_us else ""


def _settings(environment: dict[str, str]) -> dict[str, str]:
    """The caller's environment, then enroot.conf, then enroot's defaults."""
    env = dict(environment)
    for path in (f"{SYSCONF}/enroot.conf", *sorted(glob.glob(f"{SYSCONF}/enroot.conf.d/*.conf"))):
        for key, value in _SETTING.findall(read_optional(path) or ""):
            env[key] = env.get(key) or _evaluate(value, env)
    home = env.get("HOME") or os.path.expanduser("~")
    defaults = {
        "ENROOT_SYSCONF_PATH": SYSCONF,
        "ENROOT_CONFIG_PATH": f"{env.get('XDG_CONFIG_HOME') or f'{home}/.config'}/enroot",
        "ENROOT_DATA_PATH": f"{env.get('XDG_DATA_HOME') or f'{home}/.local/share'}/enroot",
    }
    env = defaults | {key: value for key, value in env.items() if value or key not in defaults}
    return {k: v for k, v in env.items() if not (k.startswith("ENROOT_") and _FALSE.fullmatch(v))}


def _evaluate(value: str, env: dict[str, str]) -> str:
    """The site's enroot.conf is shell text, such as `/raid/user-$(id -u)`, and enroot runs it."""
    if shlex.quote(value) == value:
        return value
    return run(["/bin/bash", "-c", f"echo {value}"], 5, env).output.strip()


def _assemble(image: Root, own_file: str, pattern: str, launcher: dict[str, str]) -> str:
    bases = (launcher["ENROOT_SYSCONF_PATH"], launcher["ENROOT_CONFIG_PATH"])
    paths = [p for base in bases for p in sorted(glob.glob(f"{glob.escape(base)}/{pattern}"))]
    parts = [image.read(own_file, enroot.MAX_FILE) or b"", *map(read_bytes, paths)]
    text = os.fsdecode(b"\n".join(parts))
    return re.sub(r"\$\{([A-Za-z_]\w*)\}", lambda match: launcher.get(match[1], ""), text)


def _caller(remap_root: bool) -> Caller:
    me = this_process()
    uid, gid = (0, 0) if remap_root else (me.uid, me.gid)
    return Caller(uid, gid, [(uid, me.host_uid, 1)], [(gid, me.host_gid, 1)])
