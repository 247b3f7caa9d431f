"""Paths inside an image, resolved to descriptors that cannot lead out of it."""

from __future__ import annotations

import errno
import os
import stat

from hpc_hook.linux import syscalls
from hpc_hook.linux.files import MIB, read_descriptor
from hpc_hook.linux.paths import clean_path

MAX_LINKS = 40
_RESOLVE = syscalls.RESOLVE_IN_ROOT | syscalls.RESOLVE_NO_MAGICLINKS
# An old kernel, a seccomp filter, or a rename somewhere on the node during the look-up.
_NO_OPENAT2 = (errno.ENOSYS, errno.EPERM, errno.EINVAL, errno.EAGAIN)


class Handle:
    """An O_PATH descriptor. What it names stays the same whatever happens to the path."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.path = f"/proc/self/fd/{descriptor}"

    def __del__(self) -> None:
        os.close(self.descriptor)

    def stat(self) -> os.stat_result:
        """Give the status of what it names."""
        return os.fstat(self.descriptor)

    def child(self, name: str) -> Handle:
        """Open an entry of this folder, without following a link."""
        return Handle(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self.descriptor))

    def is_read_only(self) -> bool:
        """Whether it is on a read-only mount."""
        return bool(os.fstatvfs(self.descriptor).f_flag & os.ST_RDONLY)


class Root:
    """A root filesystem, as the mount namespace that we are in shows it."""

    def __init__(self, rootfs: str) -> None:
        self.top = Handle(os.open(rootfs, os.O_PATH | os.O_DIRECTORY))

    def open(self, path: str, follow: bool = True) -> Handle:
        """Resolve a path so that no link can lead out of the root."""
        flags = os.O_PATH if follow else os.O_PATH | os.O_NOFOLLOW
        try:
            return Handle(syscalls.openat2(self.top.descriptor, path, flags, _RESOLVE))
        except OSError as error:
            if error.errno not in _NO_OPENAT2:
                raise
        return self._walk(path, follow)

    def find(self, path: str, follow: bool = True) -> Handle | None:
        """Like `open`, but None where the path leads nowhere."""
        try:
            return self.open(path, follow)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise

    def read(self, path: str, limit: int = MIB, head: bool = False) -> bytes | None:
        """A regular file's content, or with `head` its first `limit` bytes.

        Anything else gives None: opening a FIFO would block, and opening a device has effects.
        """
        handle = self.find(path)
        if handle is None or not stat.S_ISREG(handle.stat().st_mode):
            return None
        with open(handle.path, "rb", buffering=0) as file:
            return file.read(limit) if head else read_descriptor(file.fileno(), limit, path)

    def make(self, path: str, folder: bool) -> Handle:
        """Open a mount point, creating it and its parents where they are missing."""
        return self.find(path) or self._walk(path, True, "folder" if folder else "file")

    def spellings(self, path: str) -> list[str]:
        """List the path, and what it reads as after each link on the way."""
        paths = [path]
        while len(paths) <= MAX_LINKS and (followed := self._follow_first_link(paths[-1])):
            paths.append(followed)
        return paths

    def _follow_first_link(self, path: str) -> str | None:
        names = path.split("/")
        for count in range(2, len(names) + 1):
            entry = self.find("/".join(names[:count]), follow=False)
            if entry is None:
                break
            if stat.S_ISLNK(entry.stat().st_mode):
                target = os.readlink("", dir_fd=entry.descriptor)
                return clean_path(os.path.join("/", *names[: count - 1], target, *names[count:]))
        return None

    def _walk(self, path: str, follow: bool, create: str = "") -> Handle:
        # ".." pops this stack and never asks the kernel, so a moved folder leads nowhere new.
        trail, names, links = [self.top], _names(path), 0
        while names:
            name = names.pop()
            if name == "..":
                del trail[max(1, len(trail) - 1) :]
                continue
            entry = _entry(trail[-1], name, "folder" if create and names else create)
            if not stat.S_ISLNK(entry.stat().st_mode) or not (follow or names):
                trail.append(entry)
                continue
            links += 1
            if links > MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            target = os.readlink("", dir_fd=entry.descriptor)
            names += _names(target)
            if target.startswith("/"):
                del trail[1:]
        return trail[-1]


def _names(path: str) -> list[str]:
    """The components of a path, last first."""
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]


def _entry(parent: Handle, name: str, create: str) -> Handle:
    try:
        return parent.child(name)
    except FileNotFoundError:
        if not create:
            raise
    try:
        if create == "folder":
            os.mkdir(name, 0o755, dir_fd=parent.descriptor)
        else:
            os.mknod(name, stat.S_IFREG | 0o644, dir_fd=parent.descriptor)
    except FileExistsError:
        pass  # Another start of the same root filesystem was quicker.
    return parent.child(name)
