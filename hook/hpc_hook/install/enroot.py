"""enroot and pyxis: one hook, which takes the place of NVIDIA's."""

from __future__ import annotations

import re
import shlex

from hpc_hook.base.errors import InputError
from hpc_hook.engines.enroot_stock import CALL, CALLED, is_as_released
from hpc_hook.engines.enroot_stock import NAME as STOCK_NAME
from hpc_hook.install.context import Context, State
from hpc_hook.install.tree import Tree

HOOK_NAME = "97-hpc-hook.sh"
_EXECUTE = 0o111
_SHELL = re.compile(r"#!.*[/ ](ba|da)?sh\b")


def found(tree: Tree) -> bool:
    """Tell whether the tree has enroot."""
    return bool(tree.program("enroot"))


def hooks_folder(tree: Tree) -> str:
    """enroot is a script with its build's folder in it, and enroot.conf can name another."""
    program = tree.program("enroot")
    script = (program and tree.text(program)) or ""
    built_in = re.search(r'^config::export ENROOT_SYSCONF_PATH\s+"(/.+)"', script, re.M)
    folder = built_in[1] if built_in else "/etc/enroot"
    main = f"{folder}/enroot.conf"
    for path in (main, *tree.files_in(f"{main}.d", ".conf")):
        # enroot keeps the first value that it reads.
        setting = re.search(r"^[ \t]*ENROOT_SYSCONF_PATH[ \t=]+(\S+)", tree.text(path) or "", re.M)
        if setting:
            folder = setting[1].strip("\"'").rstrip("/")
            if not folder.startswith("/") or "$" in folder or "`" in folder:
                raise InputError(f"{tree.root}{path}: ENROOT_SYSCONF_PATH must be a plain path")
            break
    return f"{folder}/hooks.d"


def install(context: Context, earlier: State) -> State:
    """Stage what enroot needs, and return its part of the record."""
    tree = context.tree
    folder = hooks_folder(tree)
    hook, stock = f"{folder}/{HOOK_NAME}", f"{folder}/{STOCK_NAME}"
    if earlier.get("stock") not in (None, stock):
        _restore_stock(tree, earlier)
        earlier = {}
    file = tree.read(stock)
    # An earlier release made it non-executable. Where the record was lost, our hook still knows.
    bits = earlier.get("stock_execute_bits", 0)
    if not bits and f"\nstock={shlex.quote(stock)}\n" in (tree.text(hook) or ""):
        bits = _EXECUTE
    mode = (file.mode if file.mode & _EXECUTE else file.mode | bits) if file else 0
    script = context.render("enroot.sh", STOCK=stock if mode & _EXECUTE else "")
    tree.write(CALLED, script, 0o755)
    if mode & _EXECUTE:
        _add_call(context, stock, mode)
    elif file and not earlier:
        context.note(f"enroot: {stock} was already disabled, and will not serve as a fallback.")
    tree.write(hook, script, 0o755)
    return {"files": [hook], "stock": stock if file else None, "stock_execute_bits": 0}


def _add_call(context: Context, stock: str, mode: int) -> None:
    """Make NVIDIA's hook call ours first.

    One rename then decides who injects, whenever a start listed the hooks. With two files, a start
    could find neither or both. Ours also runs after the site's hooks that sort before NVIDIA's.
    """
    text = _without_call(context.tree.text(stock) or "")
    first, newline, rest = text.partition("\n")
    if newline and _SHELL.match(first):
        context.tree.write(stock, f"{first}\n{CALL}\n{rest}", mode)
    else:
        context.tree.chmod(stock, mode)
    if not is_as_released(text):
        context.note(
            f"enroot: {stock} differs from the releases that hpc-hook knows, so it still injects"
            " the GPUs, and they are not narrowed to a job's. To have hpc-hook do that, move the"
            " changes to a hook with an earlier name, and run `hpc-hook install --refresh`."
        )


def _without_call(text: str) -> str:
    return re.sub(rf"^{re.escape(CALLED)} .*\n", "", text, flags=re.M)


def uninstall(context: Context, state: State) -> None:
    """Undo for enroot what removing its recorded files does not."""
    # A start may have read the line that calls it, and a user's copy of NVIDIA's hook keeps it.
    context.tree.write(CALLED, "#!/bin/sh\n# hpc-hook was uninstalled.\nexit 76\n", 0o755)
    _restore_stock(context.tree, state)


def _restore_stock(tree: Tree, state: State) -> None:
    stock = state["stock"]
    if file := stock and tree.read(stock):
        mode = file.mode if file.mode & _EXECUTE else file.mode | state["stock_execute_bits"]
        tree.write(stock, _without_call(tree.text(stock) or ""), mode)
