"""Which containers.conf files each release of podman reads, and in which order."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from hpc_hook.install import hook_folders
from hpc_hook.install.asking import NoAnswer, ask
from hpc_hook.install.tree import Tree

VENDOR, ADMIN = "/usr/share/containers", "/etc/containers"
MAIN = "containers.conf"
ROOTLESS = f"{ADMIN}/containers.rootless.conf"
TABLE = "engine"
ANY_USER = -1  # A user without root, and with no files of their own.

# The first release that does each.
_HAS_OVERRIDE = (4, 5)
_APPENDS = (4, 8)
_READS_ROOTS_HOME = (5, 0)
_READS_ROOTLESS = (5, 7)
_SORTS_DROP_INS = (6, 0)
# A message of the code that reads `{append = true}`.
_APPEND_MARK = b"unable to cast append to bool"
_NOWHERE = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"), "/")


def release(tree: Tree) -> tuple[int, ...]:
    """Major and minor. Empty, and so older than any, if podman cannot be asked."""
    try:
        # So that a broken file of the site's does not stop it, and it makes no folder for a user.
        answer = ask(tree, "podman", "--version", CONTAINERS_CONF=os.devnull, **_NOWHERE)
    except NoAnswer:
        return ()
    numbers = re.search(r"version (\d+)\.(\d+)", answer)
    return tuple(map(int, numbers.groups())) if numbers else ()


class Settings:
    """The settings of the podman in a tree."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.release = release(tree)

    def can_append(self) -> bool:
        """An older podman does not start at all with `{append = true}` in a list."""
        if self.release:
            return self.release >= _APPENDS
        program = self.tree.program("podman")  # An image's cannot be run, but it can be read.
        return program is not None and _APPEND_MARK in Path(self.tree.locate(program)).read_bytes()

    def files(self, uid: int, env: Mapping[str, str] | None = None) -> list[str]:
        """Those that count for a user. Without the user's `env`, only the site's."""
        env = env or {}
        config_home = env.get("XDG_CONFIG_HOME") or (env.get("HOME") and f"{env['HOME']}/.config")
        has_own = config_home and (uid != 0 or self.release >= _READS_ROOTS_HOME)
        own = [f"{config_home}/containers/{MAIN}"] if has_own else []
        if only := env.get("CONTAINERS_CONF"):
            files = [only]
        elif self.release >= _SORTS_DROP_INS:
            files = self._sorted_by_name(uid, own)
        else:
            files = self._folder_by_folder(uid, own)
        override = env.get("CONTAINERS_CONF_OVERRIDE")
        return [*files, override] if override and self.release >= _HAS_OVERRIDE else files

    def _folder_by_folder(self, uid: int, own: list[str]) -> list[str]:
        files = [f"{VENDOR}/{MAIN}", *self._with_drop_ins(f"{ADMIN}/{MAIN}")]
        if uid != 0 and self.release >= _READS_ROOTLESS:
            files += [*self._with_drop_ins(ROOTLESS), *self._in(f"{ROOTLESS}.d/{uid}")]
        return files + [path for main in own for path in self._with_drop_ins(main)]

    def _sorted_by_name(self, uid: int, own: list[str]) -> list[str]:
        """One main file, then the drop-ins of all folders. Of two with one name, the later."""
        mains = [f"{VENDOR}/{MAIN}", f"{ADMIN}/{MAIN}", *own]
        special = ["rootless.conf.d", f"rootless.conf.d/{uid}"] if uid else ["rootful.conf.d"]
        folders = [f"{top}/containers.{d}" for top in (VENDOR, ADMIN) for d in ("conf.d", *special)]
        paths = (p for folder in (*folders, *(f"{m}.d" for m in own)) for p in self._in(folder))
        by_name = {os.path.basename(path): path for path in paths}
        return [*filter(self.tree.exists, mains)][-1:] + [by_name[n] for n in sorted(by_name)]

    def _with_drop_ins(self, path: str) -> list[str]:
        return [path, *self._in(f"{path}.d")]

    def _in(self, folder: str) -> list[str]:
        return self.tree.files_in(folder, ".conf")

    def hooks_dir(self, files: list[str]) -> tuple[list[str], str | None]:
        """The folders, and the last file to replace the list (None: podman's default)."""
        return hook_folders.configured(self.tree, files, TABLE)

    def rootless_lists(self) -> dict[str, list[str]]:
        """By file, each `hooks_dir` that the site sets for rootless users, in any release."""
        drop_ins = Path(self.tree.locate(f"{ROOTLESS}.d"))
        of_one_user = [p for f in sorted(drop_ins.glob("*/")) for p in self._of_user(f.name)]
        files = [*self._with_drop_ins(ROOTLESS), *of_one_user]
        lists = {path: hook_folders.listed_in(self.tree, path, TABLE) for path in files}
        return {path: folders for path, folders in lists.items() if folders is not None}

    def _of_user(self, uid: str) -> list[str]:
        return self._in(f"{ROOTLESS}.d/{uid}")
