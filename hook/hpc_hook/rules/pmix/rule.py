"""Plan the rule `pmix` for one container. Each launcher's part is loaded only where it applies."""

from __future__ import annotations

from hpc_hook.plan import Container, Host, Settings, Steps
from hpc_hook.rules.pmix import has_gpu_neighbours


def plan(container: Container, host: Host, settings: Settings) -> Steps:
    """Connect the rank to its launcher, and note where NCCL will be slow."""
    steps = list(_for_launcher(container, host, settings))
    yield from steps
    if has_gpu_neighbours(container):
        from hpc_hook.rules.pmix import nccl

        yield from nccl.plan(container, host, steps)


def _for_launcher(container: Container, host: Host, settings: Settings) -> Steps:
    namespace = container.launcher.get("PMIX_NAMESPACE")
    # A container that names another namespace has been pointed at another server.
    if namespace and container.env.get("PMIX_NAMESPACE", namespace) == namespace:
        from hpc_hook.rules.pmix import under_pmix

        yield from under_pmix.plan(container, host, settings)
    elif "PMI_FD" in container.launcher and container.engine.closes_descriptors:
        from hpc_hook.rules.pmix import pmi2

        yield from pmi2.plan(container, host, settings.level)
