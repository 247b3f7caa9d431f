"""The folders of hooks that this node's podman reads."""

from __future__ import annotations

import os
from collections.abc import Iterator

from hpc_hook.install import podman
from hpc_hook.install.hook_folders import ADMIN_FOLDER, APPEND, HOOK_NAME
from hpc_hook.install.podman_conf import ANY_USER, Settings
from hpc_hook.install.tree import Tree


class View:
    """As this user's podman sees them."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._settings = tree, Settings(tree)
        self._files = self._settings.files(os.geteuid(), os.environ)
        self.folders, self.source = self._settings.hooks_dir(self._files)
        places = (podman.PRIVATE_FOLDER, ADMIN_FOLDER)
        # The folder that has podman's hook file, whether podman reads it or not.
        self.installed_in = next(filter(self._has_hook, places), None)

    def _has_hook(self, folder: str) -> bool:
        return '"precreate"' in (self._tree.text(f"{folder}/{HOOK_NAME}") or "")

    def wanted(self) -> list[str]:
        """The folders that it would read without the hook's drop-in."""
        return self._settings.hooks_dir(podman.without_drop_in(self._files))[0]

    def lists(self) -> Iterator[tuple[str, list[str], str | None]]:
        """Who can change a list, its folders and its source: the users' if root asks, then ours."""
        site = self._settings.files(os.geteuid())
        if os.geteuid() == 0:
            yield "admin", *self._settings.hooks_dir(self._settings.files(ANY_USER))
        yield "admin" if self.source in site else "user", self.folders, self.source

    def is_replaced_by(self, source: str | None) -> bool:
        """Whether this file, and not a fault of the installation, is why podman misses the hook."""
        if self.installed_in is None or source in (None, podman.DROP_IN):
            return False
        return self.installed_in not in self._settings.hooks_dir([str(source)])[0]

    def cannot_start(self) -> bool:
        """As after a downgrade, or where nodes with different releases share /etc."""
        appends = APPEND in (self._tree.text(podman.DROP_IN) or "")
        return appends and bool(self._settings.release) and not self._settings.can_append()

    def rootless_files_to_mend(self) -> list[str]:
        lists = self._settings.rootless_lists().items()
        return [path for path, folders in lists if self.installed_in not in folders]
