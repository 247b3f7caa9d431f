"""`make bench`: what the installed hook costs at a start, guard included, beside its peers.

It runs on a throwaway node. Peers are measured where they are installed: enroot's hooks, and
NVIDIA's nvidia-container-runtime-hook if it is on PATH.
"""

import json
import shutil
import sys
from pathlib import Path

import lab
from lab.package import VENV

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 200
TIMER = Path(__file__).with_name("interleave.py")
BARE, SHELL_HOOKS = "python3 -IS -c pass", "enroot's three hooks"
CONFIG = "version: 1\nrules:\n  rendezvous: {level: full}\n"
TRIVIAL_DELEGATE = '#!/bin/sh\n[ "$1" != --version ] || echo "cli-version: 1.17.8"\n'
GPU_ENV = ["NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_DRIVER_CAPABILITIES=compute,utility"]
ENROOT_ENV = {
    "ENROOT_PID": "1",
    "ENROOT_ROOTFS": "/tmp/rootfs",
    "ENROOT_ENVIRON": "/tmp/runtime/environment",
    "ENROOT_MOUNTS": "/tmp/runtime/fstab",
    "ENROOT_SYSCONF_PATH": "/etc/enroot",
}
# What enroot has done by the time it calls a hook. It is not timed.
ENROOT_SETUP = f"""
mount -t tmpfs runtime /tmp/runtime
printf '%s\\n' PATH=/usr/bin PYTORCH_VERSION=2 {" ".join(GPU_ENV)} > $ENROOT_ENVIRON
: > $ENROOT_MOUNTS
mount --bind $ENROOT_ROOTFS $ENROOT_ROOTFS
for path in /proc /dev; do mount --rbind $path $ENROOT_ROOTFS$path; done
for path in /run /tmp; do mount -t tmpfs scratch $ENROOT_ROOTFS$path; done
cat /etc/enroot/mounts.d/*.fstab > $ENROOT_MOUNTS~
"""


def prepare(node):
    node.install_package()
    node.mock_nvidia("1.17.8")
    node.write("/usr/bin/nvidia-container-cli", TRIVIAL_DELEGATE, 0o755)
    node.write("/etc/nvidia-container-runtime/config.toml", "disable-require = false\n")
    node.write("/etc/hpc-hook/config.yaml", CONFIG)
    node.must("hpc-hook install podman")
    node.copy(TIMER, "/tmp/interleave.py")


def podman_specs(node):
    """Specs as real podman writes them, by the name of their row."""
    node.import_image("podman")
    node.must("export HPC_HOOK=off; podman create --name c --network=none lab true; podman init c")
    plain = json.loads(node.must("cat $(podman inspect -f '{{.OCIConfigPath}}' c)"))

    def with_gpu(times):
        spec = json.loads(json.dumps(plain))
        env, mounts = spec["process"]["env"], spec["mounts"]
        env += [f"VARIABLE_{n}={'x' * 40}" for n in range(40 * times - len(env))] + GPU_ENV
        mounts += [
            {"destination": f"/data/{n}", "type": "bind", "source": "/tmp", "options": ["rbind"]}
            for n in range(len(mounts) * (times - 1))
        ]
        return spec

    return {
        "precreate, asks for nothing": plain,
        "precreate, GPU": with_gpu(1),
        "precreate, GPU, 10 x the mounts and variables": with_gpu(10),
        "precreate, GPU, 100 x": with_gpu(100),
    }


def oci_jobs(node):
    hook = json.loads(node.read("/etc/containers/oci/hooks.d/hpc-hook.json"))["hook"]
    command = [hook["path"], *hook["args"][1:]]
    jobs = {}
    for number, (name, spec) in enumerate(podman_specs(node).items()):
        node.write(f"/tmp/{number}/config.json", json.dumps(spec))
        jobs[name] = {"commands": [command], "stdin": f"/tmp/{number}/config.json"}
    edited = json.loads(node.must(f"{' '.join(command)} < /tmp/1/config.json"))
    for number, bundle in enumerate(("/tmp/0", "/tmp/1")):
        node.write(f"/tmp/state{number}", json.dumps({"id": "c", "pid": 1, "bundle": bundle}))
    jobs["prestart, GPU"] = {
        "commands": [edited["hooks"]["prestart"][0]["args"]],
        "stdin": "/tmp/state1",
        "setup": "rm -f /tmp/1/.hpc-hook-prestart",
    }
    if peer := shutil.which("nvidia-container-runtime-hook"):
        node.copy(peer, "/tmp/peer")
        for number, what in enumerate(("asks for nothing", "GPU")):
            call = {"commands": [["/tmp/peer", "prestart"]], "stdin": f"/tmp/state{number}"}
            jobs[f"NVIDIA's Go hook, {what}"] = call
    return jobs


def enroot_jobs(node):
    node.must("hpc-hook install enroot")
    node.must(f"mkdir /tmp/runtime && cp -r {lab.IMAGE} /tmp/rootfs", user=True)
    node.write("/usr/local/bin/scontrol", "#!/bin/sh\necho n1\n", 0o755)
    extras = node.must(
        "ls /usr/{,local/}share/enroot/hooks.d/50-slurm-p* 2>/dev/null; true"
    ).split()
    node.must("install /etc/enroot/hooks.d/98-nvidia.sh /tmp/98-nvidia.sh")
    library = node.must("ls -d /usr/{,local/}lib/enroot 2>/dev/null; true").split()[0]
    common = {"env": {**ENROOT_ENV, "ENROOT_LIBRARY_PATH": library}, "setup": ENROOT_SETUP}
    ours = [["/etc/enroot/hooks.d/97-hpc-hook.sh"]]
    theirs = [[path] for path in (*extras, "/tmp/98-nvidia.sh")]
    return {
        SHELL_HOOKS: {**common, "commands": theirs, "namespaces": "user"},
        "enroot, PMIx + rendezvous + GPU": {**common, "commands": ours, "namespaces": "user"},
        "the same with --root": {**common, "commands": ours, "namespaces": "root"},
    }


def measure(node, jobs, baseline, launcher="", user=False):
    jobs = {BARE: {"commands": [[f"{VENV}/bin/python", "-IS", "-c", "pass"]]}, **jobs}
    line = f"{launcher} {VENV}/bin/python -IS /tmp/interleave.py {ROUNDS}"
    results = json.loads(node.must(line, user=user, stdin=json.dumps(jobs), timeout=1200))
    print(f"\n| Work | Median ms | Minimum ms | Median / {baseline} | Peak MB |")
    print("|---|---|---|---|---|")
    for name, (median, least, kilobytes) in results.items():
        ratio = median / results[baseline][0]
        print(f"| {name} | {median:.1f} | {least:.1f} | {ratio:.2f} | {kilobytes / 1000:.1f} |")


with lab.Node() as throwaway:
    prepare(throwaway)
    print(f"Python {sys.version.split()[0]}, {ROUNDS} interleaved rounds")
    measure(throwaway, oci_jobs(throwaway), BARE)
    if shutil.which("enroot"):
        throwaway.start_slurm(gpus=2)
        step = "srun --mpi=pmix --gres=gpu:1"
        measure(throwaway, enroot_jobs(throwaway), SHELL_HOOKS, step, user=True)
    else:
        print("\nenroot is not installed, so its rows are left out.")
