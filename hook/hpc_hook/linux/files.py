"""Reading with a limit, and writing all or nothing."""

from __future__ import annotations

import os
import stat

from hpc_hook.base.errors import InputError

MIB = 1 << 20


def read_descriptor(descriptor: int, limit: int, name: str) -> bytes:
    """Read to the end, and refuse more than `limit` bytes."""
    chunks, size = [], 0
    while chunk := os.read(descriptor, 1 << 16):
        size += len(chunk)
        if size > limit:
            raise InputError(f"{name}: larger than the limit of {limit / MIB:g} MiB")
        chunks.append(chunk)
    return b"".join(chunks)


def read_bytes(path: str, limit: int = MIB) -> bytes:
    """Read a file, and refuse more than `limit` bytes."""
    with open(path, "rb", buffering=0) as file:
        return read_descriptor(file.fileno(), limit, path)


def read_optional(path: str, limit: int = MIB) -> str | None:
    """The text of a file that a node may well lack or hide, such as one under /proc."""
    try:
        return os.fsdecode(read_bytes(path, limit))
    except OSError:
        return None


def list_optional(folder: str) -> list[str]:
    """List a folder in order. One that is missing or hidden is empty."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def write_atomically(
    path: str, data: bytes, mode: int = 0o644, folder: int | None = None, durable: bool = False
) -> None:
    """Replace a file by renaming. An existing file keeps its mode and, if we may, its owner."""
    head, name = os.path.split(path)
    draft = os.path.join(head, f".{name}.{os.urandom(6).hex()}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            _inherit_access(descriptor, path, mode, folder)
            if durable:
                os.fsync(descriptor)
        os.replace(draft, path, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        os.unlink(draft, dir_fd=folder)
        raise


def _inherit_access(descriptor: int, path: str, mode: int, folder: int | None) -> None:
    try:
        old = os.stat(path, dir_fd=folder)
        mode = stat.S_IMODE(old.st_mode)
        os.fchown(descriptor, old.st_uid, old.st_gid)
    except OSError:
        pass  # There is no old file, or only root could give this one away.
    os.fchmod(descriptor, mode)
