"""Checks of the CDI devices that the engine itself has put into the spec."""

from __future__ import annotations

from hpc_hook.base.hints import Iterator
from hpc_hook.base.variables import items
from hpc_hook.job.gpu_variables import VISIBLE_DEVICES
from hpc_hook.plan import Container, Finding, Host
from hpc_hook.rules.gpu.cdi import Edits, freshness
from hpc_hook.rules.gpu.cdi import facts as cdi
from hpc_hook.rules.gpu.cdi.registry import Registry


def check(container: Container, host: Host, served: list[str]) -> Iterator[Finding]:
    """Find faults in the CDI devices that the engine has added.

    `served` are the ids that the hook deals with itself.
    """
    registry = Registry(host)
    used = [name for name in registry.owners if _is_in_use(container, registry, name)]
    named = [name for name in _named(container) if name not in served]
    # The engine may have folders of its own, and it did resolve them, so these only warn.
    yield from registry.faults(list(dict.fromkeys([*named, *used])), "warning")
    # Only what this container really has can stop it.
    kinds = {name.partition("=")[0] for name in [*named, *used]}
    present = [
        (spec, _present(container, edits))
        for spec in registry.specs
        if spec["kind"] in kinds or _present(container, spec["edits"])["hooks"]
        for edits in cdi.sections(spec)
    ]
    yield from freshness.stale(host, present, not container.in_user_namespace)


def _named(container: Container) -> list[str]:
    lists = [value for key, value in container.annotations.items() if key.startswith("cdi.k8s.io/")]
    names = items(",".join([*lists, container.env.get(VISIBLE_DEVICES, "")]))
    return [name for name in names if "=" in name and not name.startswith("runtime.nvidia.com/")]


def _is_in_use(container: Container, registry: Registry, name: str) -> bool:
    """The engine leaves no names behind, only a device's nodes and mounts."""
    reached = {*container.devices, *(mount.destination for mount in container.mounts)}
    variants = (spec["devices"][name.partition("=")[2]] for spec in registry.owners[name])
    needs = ([*edits.get("deviceNodes", ()), *edits.get("mounts", ())] for edits in variants)
    return any(entries and all(e["path"] in reached for e in entries) for entries in needs)


def _present(container: Container, edits: Edits) -> Edits:
    sources = {mount.source for mount in container.mounts}
    return {
        "mounts": [m for m in edits.get("mounts", ()) if cdi.source_of(m) in sources],
        "deviceNodes": [n for n in edits.get("deviceNodes", ()) if n["path"] in container.devices],
        "hooks": [
            hook
            for hook in edits.get("hooks", ())
            if any(hook["path"] == added["path"] for added in container.hooks(hook["hookName"]))
        ],
    }
