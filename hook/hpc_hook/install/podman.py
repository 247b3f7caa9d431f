"""podman: a `precreate` hook, in a folder that a containers.conf drop-in adds to `hooks_dir`."""

from __future__ import annotations

from hpc_hook.base.errors import InputError
from hpc_hook.config import FOLDER
from hpc_hook.install import crio, hook_folders, podman_conf
from hpc_hook.install.context import Context, State
from hpc_hook.install.hook_folders import ADMIN_FOLDER, HOOK_NAME, VENDOR_FOLDER
from hpc_hook.install.podman_conf import ANY_USER, Settings
from hpc_hook.install.tree import Tree

# For where the admin's folder would do harm.
PRIVATE_FOLDER = f"{FOLDER}/hooks.d"
# The last file to set hooks_dir wins, and letters sort after digits.
DROP_IN = "/etc/containers/containers.conf.d/zz-hpc-hook.conf"


def found(tree: Tree) -> bool:
    """Tell whether the tree has podman."""
    return bool(tree.program("podman"))


def without_drop_in(files: list[str]) -> list[str]:
    """Leave our own drop-in out of podman's files."""
    return [path for path in files if path != DROP_IN]


def install(context: Context, earlier: State) -> State:
    """Stage what podman needs, and return its part of the record."""
    tree, settings = context.tree, Settings(context.tree)
    site = settings.hooks_dir(without_drop_in(settings.files(0)))[0]
    awake = {uid: _awake(settings, uid) for uid in (0, ANY_USER)}
    folder = _choose_folder(context, settings, site, awake[0])
    hook = f"{folder}/{HOOK_NAME}"
    tree.write(hook, context.render("precreate.json"))
    added = _folders_to_add(tree, folder, site, awake[0])
    if added:
        tree.write(DROP_IN, _drop_in(settings, site, added))
    else:
        tree.remove(DROP_IN)
    _check_result(context, settings, folder, awake)
    if hook not in earlier.get("files", ()):
        context.note("podman: new containers use the hook. Restart any `podman system service`.")
    return {"files": [DROP_IN, hook] if added else [hook]}


def _awake(settings: Settings, uid: int) -> set[str]:
    """The folders whose hooks run today, or that the site has asked for."""
    files = settings.files(uid)
    return {*settings.hooks_dir(files)[0], *settings.hooks_dir(without_drop_in(files))[0]}


def _choose_folder(context: Context, settings: Settings, site: list[str], awake: set[str]) -> str:
    tree = context.tree
    # CRI-O does not start with a `precreate` file in its folders, and its own has the same name.
    if crio.is_present(context) or '"prestart"' in (tree.text(crio.HOOK) or ""):
        return PRIVATE_FOLDER
    if site and ADMIN_FOLDER not in awake and hook_folders.hooks_of_others(tree, ADMIN_FOLDER):
        return PRIVATE_FOLDER
    # A list that counts on the private folder would lose the hook.
    lists = (site, *settings.rootless_lists().values())
    is_expected = any(PRIVATE_FOLDER in one and ADMIN_FOLDER not in one for one in lists)
    return PRIVATE_FOLDER if is_expected else ADMIN_FOLDER


def _folders_to_add(tree: Tree, folder: str, site: list[str], awake: set[str]) -> list[str]:
    # With an empty list, podman reads both standard folders for root and none for others.
    wanted = [] if site else [VENDOR_FOLDER, ADMIN_FOLDER]
    if ADMIN_FOLDER in awake and hook_folders.hooks_of_others(tree, ADMIN_FOLDER):
        wanted.append(ADMIN_FOLDER)  # They go on running when the hook moves out.
    return [one for one in dict.fromkeys([*wanted, folder]) if one not in site]


def _drop_in(settings: Settings, site: list[str], added: list[str]) -> str:
    if settings.can_append():
        return hook_folders.appending_drop_in("podman", podman_conf.TABLE, added)
    return hook_folders.drop_in("podman", podman_conf.TABLE, [*site, *added])


def _check_result(
    context: Context, settings: Settings, folder: str, awake: dict[int, set[str]]
) -> None:
    tree = context.tree
    folders, source = settings.hooks_dir(settings.files(0))
    if folder not in folders:
        raise InputError(
            f"{tree.root}{source} is read after {DROP_IN} and replaces its hooks_dir\n"
            f"add {folder} to the end of that list, or give the file an earlier name"
        )
    for uid, before in awake.items():
        new = [one for one in settings.hooks_dir(settings.files(uid))[0] if one not in before]
        hooks = hook_folders.hooks_of_others(tree, *new)
        hook_folders.ask_before_waking(context, hooks, "podman" if before else "rootless podman")
    for path, listed in settings.rootless_lists().items():
        if folder not in listed:
            context.note(
                f"podman: {path} sets hooks_dir, which podman 5.7 and later can read in place of"
                f" the hook's. Add {folder} to the end of that list."
            )


def uninstall(context: Context, state: State) -> None:
    """Undo for podman what removing its recorded files does not."""
    if "podman-hpc" in context.record.engines:
        context.note("podman: it still runs the hook if it reads podman-hpc's folder of hooks.")
    else:
        context.note("podman: new containers start without the hook.")
