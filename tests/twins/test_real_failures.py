"""Faults that make the real nvidia-container-cli fail get their cause, with a debug log too."""

import pytest

from lab import needs, nvidia, toolkit
from lab.driver import CUDA_ENV, LIBRARIES, NVML_FAULT
from lab.look import Start

pytestmark = [needs.root, needs.real_nvidia, needs.enroot]

ROOTFS = "/root/.local/share/enroot/cuda"
# Each start has mounts of its own, in which a fault may be laid without a trace.
START = f"""\
mount -t tmpfs lab /srv/scratch && cd /srv/scratch
layer() {{ mkdir -p u$1 w$1 && mount -t overlay -o lowerdir=$1,upperdir=u$1,workdir=w$1 lab $1; }}
layer {ROOTFS} && layer {LIBRARIES}
nvml() {{ echo $1 > fault && mount --bind fault {NVML_FAULT}; }}
eval "$FAULT"
ENROOT_RESTRICT_DEV=y exec enroot start cuda true
"""
FAULTS = [
    ("nvml 9", "driver-not-loaded"),
    ("nvml 10", "driver-rpc-timeout"),
    ("nvml 15", "gpu-unhealthy"),
    ("nvml 18", "driver-library-mismatch"),
    ("nvml 3", "driver-request-refused"),
    ("nvml -11", "driver-rpc-failed"),
    (f"rm {LIBRARIES}/libnvidia-ml.so*", "driver-library-not-found"),
    (f"rm {LIBRARIES}/libnvidia-container.so.1", "delegate-library-missing"),
    (f"rm {LIBRARIES}/libnvidia-container-go.so.1", "delegate-library-missing"),
    ("mount --bind /etc/hostname /etc/ld.so.cache", "host-ldcache-stale"),
    (f"mount -t tmpfs lab {nvidia.DRIVER}/gpus", "gpu-missing-from-procfs"),
    ("export NVIDIA_VISIBLE_DEVICES=9", "unknown-gpu-device"),
    ("export NVIDIA_REQUIRE_CUDA='cuda>=99.0'", "driver-too-old"),
    ("export NVIDIA_REQUIRE_ARCH='arch>=9.0'", "gpu-requirement-unmet"),
    ("export NVIDIA_MIG_CONFIG_DEVICES=all", "mig-capabilities-missing"),
    (f"mkdir -p {ROOTFS}/usr/bin/nvidia-smi/full", "mount-point-blocked"),
    (f"ln -s cuda {ROOTFS}/usr/local/cuda", "container-files-unreadable"),
    (f"rm {ROOTFS}/etc/ld.so.cache && mkdir {ROOTFS}/etc/ld.so.cache", "ldconfig-failed"),
    (f"mount --bind /srv/crashing /usr/libexec/lab/{toolkit.CLI}", "gpu-delegate-crashed"),
]
CRASHING = '#!/bin/sh\n[ "$1" != --version ] || exec echo cli-version: 1.18.0\nkill -SEGV $$\n'


@pytest.fixture(scope="module", autouse=True)
def installed(node):
    node.real_nvidia(gpus=2)
    node.import_gpu_image("enroot", "cuda", env=CUDA_ENV)
    node.set_nvml_fault()
    node.write("/srv/crashing", CRASHING, 0o755)
    node.write("/srv/start", START)
    node.must("mkdir /srv/scratch && hpc-hook install enroot")


def start(node, fault, **variables):
    result = node.run("unshare -m bash /srv/start", env={"FAULT": fault, **variables})
    return Start(result.returncode, result.stdout)


def test_with_no_fault_it_starts(node):
    assert start(node, "").status == 0


@pytest.mark.parametrize("log", [{}, {"NVIDIA_DEBUG_LOG": "1"}], ids=["quiet", "debug"])
@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_the_start_is_refused_with_its_cause(node, fault, cause, log):
    refused = start(node, fault, **log)
    assert (bool(refused.status), refused.said[-1:]) == (True, [cause]), refused.output[-2000:]
