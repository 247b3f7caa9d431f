"""The mount points for NVIDIA's sockets and the MPS folder can take their mounts."""

from __future__ import annotations

from hpc_hook.config import FIX
from hpc_hook.edits import INJECT_GPUS, Goal, RemoveMount
from hpc_hook.gpu import injectors
from hpc_hook.gpu.delegate import toolkit_settings
from hpc_hook.gpu.request import of_container, read_request
from hpc_hook.host import nvidia, paths
from hpc_hook.plan import Repair

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hpc_hook.config import Settings
    from hpc_hook.container import Container
    from hpc_hook.host import Host
    from hpc_hook.plan import Steps


def plan(container: Container, host: Host, settings: Settings) -> Steps:
    if injectors.has_cdi_edits(container) and INJECT_GPUS not in container.planned:
        yield from _for_mounts_in_spec(container, host)
    elif _tool_will_run(container, host):
        asked, config = container.asked, toolkit_settings(container, host)
        is_ours = INJECT_GPUS in container.planned
        if request := of_container(asked, host, config) if is_ours else read_request(asked, config):
            yield from _for_delegate(container, host, request.capabilities, settings.level >= FIX)


def _tool_will_run(container: Container, host: Host) -> bool:
    """A cover that nothing mounts on would only hide the socket."""
    if INJECT_GPUS in container.planned:
        return True
    if not container.engine.injectors:
        return bool(injectors.stock_hooks(container))
    from hpc_hook.gpu import nvidia_runtime

    return not nvidia_runtime.is_the_engines(container) or nvidia_runtime.runs_the_tool(host)


def _for_delegate(container: Container, host: Host, capabilities: list[str], repair: bool) -> Steps:
    from hpc_hook.gpu import nvidia_cli

    tool = nvidia_cli.find_tool(container, host) if INJECT_GPUS in container.planned else None
    can_skip = tool is not None and nvidia_cli.knows(tool, "--no-persistenced")
    for daemon, path in nvidia.sockets(host).items() if "utility" in capabilities else ():
        reason = f"{path} can take the mount of {daemon}'s socket"
        data = {"path": path, "daemon": daemon, "can_skip": can_skip, "repair": repair}
        yield Goal("socket-target", reason, "prestart", repair, **data)
    env = nvidia_cli.tool_environment(container, host)
    folder = paths.resolved(host, env.get(nvidia_cli.MPS_VARIABLE) or nvidia.MPS_FOLDER)
    if folder and "compute" in capabilities:
        reason = f"{folder} can take the mount of the MPS folder"
        yield Goal("mps-target", reason, "prestart", repair, path=folder, repair=repair)


def _for_mounts_in_spec(container: Container, host: Host) -> Steps:
    from hpc_hook.gpu.daemon_sockets import needless_mount

    for mount in (mount for mount in container.mounts if mount.is_bind):
        if finding := needless_mount(container, host, mount.source, mount.destination):
            yield Repair(finding, RemoveMount(mount.destination, "the socket needs no mount"))
