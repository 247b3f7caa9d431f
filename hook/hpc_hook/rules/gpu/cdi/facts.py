"""The node's CDI specs, and the files and devices that they list."""

from __future__ import annotations

import os
import stat

from hpc_hook.base.errors import InputError
from hpc_hook.base.hints import Any, Iterator, TypedDict
from hpc_hook.host import Host, fact, toolkit
from hpc_hook.host.state import cached
from hpc_hook.linux.files import MIB, read_bytes
from hpc_hook.rules.gpu.cdi import Edits, Spec, unusable


class Node(TypedDict):
    """A device file of the host."""

    type: str
    major: int
    minor: int
    mode: int
    usable: bool  # By this process, whose device cgroup has a say.


FOLDERS = ("/etc/cdi", "/var/run/cdi")
MAX_SIZE = 4 * MIB
_NODE_TYPES = {stat.S_IFCHR: "c", stat.S_IFBLK: "b", stat.S_IFIFO: "p"}


def folders(host: Host) -> list[str]:
    """List the folders of specs. A later one takes precedence."""
    named = toolkit.config(host).get("nvidia-container-runtime.modes.cdi.spec-dirs", ())
    return [*(folder for folder in FOLDERS if folder not in named), *named]


@fact("cdi.specs", absent=[], compared=False)
def specs(host: Host) -> list[Spec]:
    """Read all specs, in the order of their folders."""
    return [spec for folder in folders(host) for spec in _in_folder(folder.rstrip("/"))]


def _in_folder(folder: str) -> list[Spec]:
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        return [unusable(folder, f"{folder}: {error.strerror}")]
    paths = [f"{folder}/{name}" for name in names if name.endswith((".yaml", ".json"))]
    return [_load(path) for path in paths if not os.path.isdir(path)]


def _load(path: str) -> Spec:
    def parse() -> Spec:
        from hpc_hook.rules.gpu.cdi.reader import read_spec

        return read_spec(data, path)

    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return unusable(path, f"{path}: not a regular file")
        data = read_bytes(path, MAX_SIZE)
    except OSError as error:
        return unusable(path, f"{path}: {error.strerror}")
    except InputError as error:
        return unusable(path, str(error))
    return cached(f"cdi{path}", data, parse)


def sections(spec: Spec) -> list[Edits]:
    """List a spec's own edits, and then each device's."""
    return [spec["edits"], *spec["devices"].values()]


def source_of(entry: dict[str, Any]) -> str:
    """The host's path for a mount or a device node."""
    source: str = entry.get("source", entry["path"])
    return source


def listed_files(edits: Edits) -> Iterator[str]:
    """What has to exist on the host, apart from device nodes."""
    yield from (source_of(mount) for mount in edits.get("mounts", ()) if "type" not in mount)
    # The runtime looks for a startContainer hook in the image.
    yield from (h["path"] for h in edits.get("hooks", ()) if h["hookName"] != "startContainer")


@fact("cdi.missing_files", absent=[])
def missing_files(host: Host) -> list[str]:
    """List the files that a spec names and the host lacks."""
    listed = {path for spec in specs(host) for e in sections(spec) for path in listed_files(e)}
    return sorted(path for path in listed if not os.path.exists(path))


@fact("cdi.nodes", absent={}, compared=False)
def nodes(host: Host) -> dict[str, Node]:
    """The listed device nodes that exist, by the host's path."""
    every = (edits for spec in specs(host) for edits in sections(spec))
    listed = {source_of(node) for edits in every for node in edits.get("deviceNodes", ())}
    return {path: node for path in sorted(listed) if (node := _node(path))}


def _node(path: str) -> Node | None:
    try:
        status = os.stat(path)
        kind = _NODE_TYPES[stat.S_IFMT(status.st_mode)]
    except (OSError, KeyError):
        return None
    return {
        "type": kind,
        "major": os.major(status.st_rdev),
        "minor": os.minor(status.st_rdev),
        "mode": stat.S_IMODE(status.st_mode),
        "usable": os.access(path, os.R_OK),
    }


@fact("cdi.kinds", absent={})
def kinds(host: Host) -> dict[str, str]:
    """What each spec file offers, without the serial numbers in its names."""
    return {
        spec["path"]: "unusable" if spec["fault"] else f"{len(spec['devices'])} of {spec['kind']}"
        for spec in specs(host)
    }
