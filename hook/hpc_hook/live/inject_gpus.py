"""Run nvidia-container-cli, and explain it if it fails."""

from __future__ import annotations

import os

from hpc_hook.host.toolkit import search_path
from hpc_hook.linux.programs import run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from hpc_hook.findings import Finding
    from hpc_hook.live import Site


def apply(
    site: Site, argv: list[str], env: dict[str, str], seconds: int, optional: bool = False
) -> Iterator[Finding]:
    skipped = [f"--no-{daemon}" for daemon in site.notes.get("skipped-sockets", ())]
    process = [] if site.joined else [f"--pid={site.pid}"]
    if site.joined and not any(flag.startswith("--user") for flag in argv):
        argv = [argv[0], "--user", *argv[1:]]  # The user that it would become has no id here.
    root = next((flag[7:] for flag in argv if flag.startswith("--root=")), "")
    inherited = {**site.stock_env, "PATH": search_path(root, site.stock_env.get("PATH", ""))}
    outcome = run([*argv, *skipped, *process, site.rootfs], seconds, inherited | env)
    if "--debug=/dev/stderr" in argv:
        from hpc_hook.text import printable

        os.write(2, "\n".join(map(printable, outcome.output.split("\n"))).encode())
    if outcome.status != 0:
        from hpc_hook.gpu.failures import diagnose

        finding = diagnose(outcome, argv[0], seconds)
        yield _as_warning(finding) if optional else finding


def _as_warning(finding: Finding) -> Finding:
    from hpc_hook.diagnosis.causes.injection import NO_GPU_ON_NODE
    from hpc_hook.host import Host, nvidia

    if nvidia.is_gpu_node(Host()):
        return finding.as_warning()
    return NO_GPU_ON_NODE.finding("warning", *finding.evidence)
