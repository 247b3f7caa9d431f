"""One file with the code of a container start's modules, which halves the time to import them."""

from __future__ import annotations

import marshal
from importlib.machinery import SourceFileLoader
from pathlib import Path

from hpc_hook.base import finder
from hpc_hook.install.tree import Tree

_NOT_AT_A_START = ("hpc_hook/cli/", "hpc_hook/doctor/", "hpc_hook/install/", "signatures", "checks")


def write(tree: Tree) -> None:
    """An image gets none, as its Python and its files' times may not be ours."""
    if not tree.is_live:
        return
    paths = sorted(Path(finder.PACKAGES, "hpc_hook").rglob("*.py"))
    sources = (str(path.relative_to(finder.PACKAGES)) for path in paths)
    stamps = {s: finder.stamp(s) for s in sources if not any(word in s for word in _NOT_AT_A_START)}
    # The same code does not always marshal to the same bytes.
    if stamps == {source: stamp for source, stamp, _ in finder.read_bytecode()[0].values()}:
        return
    index, body = {}, b""
    for source, stamp in stamps.items():
        name = source.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        code = SourceFileLoader(name, f"{finder.PACKAGES}/{source}").get_code(name)
        index[name] = (source, stamp, len(body))
        body += marshal.dumps(code)
    data = marshal.dumps((finder.KEY, index, len(body))) + body
    tree.write(finder.BYTECODE, data.decode(errors="surrogateescape"))
