"""Provoke a failure with no hook, explain its whole log, follow the remedy, and run again.

Each case quotes the words of the remedy that it follows. `{}` in a line is where they go.
"""

import json
from typing import NamedTuple, Optional

import pytest

from lab import PODMAN_CRUN, PYXIS_IMAGE, needs

PODMAN = "podman run --rm --pull=never --network=none"
DOCKER = "docker run --rm --pull=never --network=none"
PYXIS = f"srun --container-image={PYXIS_IMAGE}"
PYTHON = "-v /usr:/usr:ro lab /usr/bin/python3 /srv/fail.py"
MPIRUN = f"{PODMAN} -v /usr/bin/mpirun:/usr/bin/mpirun -v /usr/lib:/usr/lib:ro"
SHOWN = "-v /srv:/srv:ro"
FAIL = """\
import ctypes, getpass, os, platform, sys

def check(name, result):
    if result < 0:
        sys.exit(f"{name}: {os.strerror(ctypes.get_errno())}")

libc, what = ctypes.CDLL(None, use_errno=True), sys.argv[1]
if what == "files":
    held = [open(os.devnull) for _ in range(2000)]
elif what == "name":
    getpass.getuser()
elif what == "shm":
    with open("/dev/shm/torch_1", "wb") as file:
        try:
            os.posix_fallocate(file.fileno(), 0, 100 << 20)
        except OSError as error:
            raise OSError(error.errno, error.strerror, file.name)
elif what == "numa":
    number = {"x86_64": 239, "aarch64": 236}[platform.machine()]
    check("get_mempolicy", libc.syscall(number, 0, 0, 0, 0, 0))
elif what == "home":
    os.mkdir(os.path.expanduser("~/.cache"))
elif what == "kfd":
    check("Unable to open /dev/kfd read-write", libc.open(b"/dev/kfd", os.O_RDWR))
elif what == "pidfd":
    check("pidfd_getfd", libc.syscall(438, os.pidfd_open(os.getpid()), 0, 0))
"""


class Case(NamedTuple):
    cause: str
    line: str
    words: str  # From the remedy.
    instead: Optional[str] = None  # What takes the place of `{}`, if not these words themselves.
    before: str = ""  # What stands there in the failing run.
    command: str = ""  # What root does to follow the remedy.
    fault: str = ""  # What root does to lay the fault.
    user: bool = True


def docker(cause, rest, words, **more):
    return Case(cause, f"{DOCKER} {SHOWN} {rest}", words, user=False, **more)


OCI = [
    docker("shm-too-small", f"{{}} {PYTHON} shm", "--shm-size=16g"),
    docker(
        "nofile-too-low",
        f"{{}} {PYTHON} files",
        "--ulimit nofile=$(ulimit -Hn)",
        before="--ulimit nofile=1024",
    ),
    docker("uid-has-no-name", f"--user 1042 {{}} {PYTHON} name", "-e USER=$(id -un)"),
    docker("home-unwritable", f"--user 1042 {{}} {PYTHON} home", "-e HOME=/tmp"),
    docker("numa-calls-denied", f"{{}} {PYTHON} numa", "--cap-add=SYS_NICE"),
    docker("pidfd-getfd-denied", f"{{}} {PYTHON} pidfd", "--cap-add=SYS_PTRACE"),
    docker(
        "device-group-missing",
        f"--device /dev/kfd --user 1042 {{}} {PYTHON} kfd",
        "--group-add $(stat -c %g /dev/kfd)",
    ),
    docker("gpu-not-passed", f"{{}} {PYTHON} kfd", "--device /dev/kfd --device /dev/dri"),
    docker("user-not-in-image", "{} lab true", "--user $(id -u):$(id -g)", before="--user ann"),
    docker(
        "rlimit-refused",
        "{} lab true",
        "take `--ulimit` out",
        instead="",
        before="--ulimit nofile=9999999999",
    ),
    docker(
        "mount-source-missing",
        "--mount type=bind,src=/srv/a,dst=/a lab true",
        "create the path",
        command="mkdir /srv/a",
    ),
    docker(
        "mount-target-unusable",
        "-v {}:/etc lab true",
        "a folder on a folder",
        instead="/srv",
        before="/srv/fail.py",
    ),
    Case(
        "capability-missing",
        f"{PODMAN} {{}} lab mount -t tmpfs x /tmp",
        "`--cap-add` with SYS_ADMIN",
        "--cap-add SYS_ADMIN",
    ),
    Case("image-not-found", f"{PODMAN} {{}} true", "check the name", "lab", "lap"),
    Case(
        "workdir-missing", f"{PODMAN} -w {{}} lab true", "name another with `-w`", "/tmp", "/work"
    ),
    Case("command-not-in-image", f"{PODMAN} {{}} lab /srv/script", "or mount it", SHOWN),
    Case(
        "command-not-in-image",
        f"{PODMAN_CRUN} run --rm --network=none {SHOWN} lab /srv/crlf",
        "Unix line ends",
        command="sed -i 's/\\r//' /srv/crlf",
    ),
    Case(
        "command-not-executable",
        f"{PODMAN} {SHOWN} lab /srv/plain",
        "chmod a+rx",
        command="chmod a+rx /srv/plain",
    ),
    Case(
        "image-wrong-architecture",
        f"{PODMAN} {SHOWN} lab /srv/bare",
        "`#!/bin/sh`",
        command="sed -i '1i#!/bin/sh' /srv/bare",
    ),
    Case(
        "library-not-in-image",
        f"{PODMAN} -v /srv/needy:/needy {{}} lab /needy",
        "LD_LIBRARY_PATH",
        f"{SHOWN} -e LD_LIBRARY_PATH=/srv",
    ),
    Case(
        "runtime-dir-missing",
        f"export XDG_RUNTIME_DIR=/run/user/77; {{}}; {PODMAN} lab true",
        "export XDG_RUNTIME_DIR=$(mktemp -d)",
        before=":",
    ),
    Case(
        "newuidmap-unprivileged",
        f"podman system migrate; {PODMAN} lab true",
        "chmod u+s /usr/bin/newuidmap /usr/bin/newgidmap",
        fault="chmod u-s /usr/bin/newuidmap",
        command="chmod u+s /usr/bin/newuidmap /usr/bin/newgidmap",
    ),
    Case(
        "subuid-missing",
        f"podman system migrate; {PODMAN} --user 5 lab true",
        "usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST USER",
        fault=": > /etc/subuid; : > /etc/subgid",
        command="usermod --add-subuids 100000-165535 --add-subgids 100000-165535 job",
    ),
]
MPI = [
    Case(
        "mpirun-as-root",
        f"{MPIRUN} -e OMPI_MCA_plm_rsh_agent=sh lab env {{}} mpirun -n 1 true",
        "OMPI_ALLOW_RUN_AS_ROOT=1 and OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
        "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
    ),
    Case(
        "mpirun-needs-ssh",
        f"{MPIRUN} lab env {{}} mpirun --allow-run-as-root -n 1 true",
        "OMPI_MCA_plm_rsh_agent=sh",
    ),
    Case("mpirun-lacks-slots", "mpirun --host localhost:1 {} -n 2 true", "--oversubscribe"),
]
SLURM = [
    Case(
        "pmix-uid-mismatch",
        f"{PYXIS} -n2 --mpi=pmix {{}} allreduce",
        "--no-container-remap-root",
        before="--container-remap-root",
    ),
    Case(
        "command-not-in-image",
        f"{PYXIS} {{}}",
        "sh -c 'COMMAND'",
        "sh -c 'true'",
        "/usr/local/bin/true",
    ),
    Case(
        "mount-source-missing",
        f"{PYXIS} --container-mounts=/srv/b:/b true",
        "create the path",
        command="mkdir /srv/b",
    ),
    Case(
        "workdir-missing",
        f"{PYXIS} --container-workdir={{}} true",
        "`--container-workdir`",
        "/tmp",
        "/work",
    ),
    Case(
        "image-not-found",
        "srun --container-image={} true",
        "absolute path of a .sqsh",
        PYXIS_IMAGE,
        "/srv/lap.sqsh",
    ),
    Case(
        "image-damaged",
        "srun --container-image=/srv/cut.sqsh true",
        "import it again",
        fault="echo > /srv/cut.sqsh",
        command=f"cp {PYXIS_IMAGE} /srv/cut.sqsh",
    ),
    Case(
        "enroot-path-unwritable",
        f"{PYXIS} true",
        "folders that each user can create",
        fault="echo 'ENROOT_RUNTIME_PATH /run/site/$(id -u)' > /etc/enroot/enroot.conf",
        command="echo 'ENROOT_RUNTIME_PATH /tmp/enroot-$(id -u)' > /etc/enroot/enroot.conf",
    ),
]


def follow(node, case):
    if case.fault:
        node.must(case.fault)
    failed = node.run(case.line.replace("{}", case.before), user=case.user)
    assert failed.returncode, failed.stdout
    findings = json.loads(node.run("hpc-hook explain --json", stdin=failed.stdout).stdout)[
        "findings"
    ]
    assert case.cause in [finding["id"] for finding in findings[:2]], failed.stdout
    assert {f["id"] for f in findings if f["confidence"] == "certain"} <= {case.cause}
    assert case.words in next(f["remedy"] for f in findings if f["id"] == case.cause)
    if case.command:
        node.must(case.command)
    mended = case.words if case.instead is None else case.instead
    node.must(case.line.replace("{}", mended), user=case.user)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.cause for case in cases])


@pytest.fixture(scope="module")
def site(node):
    node.import_image("podman", user=True)
    node.start_docker()
    node.import_image("docker")
    node.write("/srv/fail.py", FAIL)
    node.write("/srv/script", "#!/bin/sh\n", 0o755)
    node.write("/srv/crlf", "#!/bin/sh\r\n", 0o755)
    node.write("/srv/plain", "#!/bin/sh\n")
    node.write("/srv/bare", "true\n", 0o755)
    node.must("cc -shared -o /srv/libown.so -x c /dev/null")
    node.must("cc -o /srv/needy -x c - -Wl,--no-as-needed -L/srv -lown", stdin="int main() {}")
    node.must("mkdir /dev/dri && mknod /dev/dri/renderD128 c 1 3")
    node.must("mknod -m 660 /dev/kfd c 1 3 && chgrp 4400 /dev/kfd")
    return node


@each(OCI)
def test_under_podman_and_docker(site, case):
    follow(site, case)


@needs.program("mpirun")
@each(MPI)
def test_under_mpirun(site, case):
    if case.cause != "mpirun-lacks-slots" and "Open MPI) 4" not in site.must("mpirun --version"):
        pytest.skip("the container gets only the files of Open MPI 4's launcher")
    follow(site, case)


@pytest.fixture(scope="module")
def cluster(site):
    site.import_image("pyxis")
    site.start_slurm()
    return site


@needs.pyxis
@each(SLURM)
def test_under_pyxis(cluster, case):
    if case.cause == "pmix-uid-mismatch" and "Open MPI) 4" not in cluster.must("mpirun --version"):
        pytest.skip("under Open MPI 5 such ranks hang, and print nothing to explain")
    follow(cluster, case)


@needs.pyxis
def test_a_job_that_passed_has_no_error(cluster):
    line = f"{PYXIS} -n2 --mpi=pmix --no-container-remap-root allreduce"
    # With no hook, PMIx 5 cannot open this store in a container.
    log = cluster.must(line, user=True, env={"PMIX_MCA_gds": "^shmem2"})
    assert "hpc-hook: error" not in cluster.run("hpc-hook explain", stdin=log).stdout


@needs.enroot
@needs.real_nvidia
def test_the_remedy_for_a_missing_gpu_brings_libcuda_under_enroot(fresh_node):
    fresh_node.real_nvidia(gpus=1)
    fresh_node.import_gpu_image("enroot", "plain", user=True)
    line = "{} enroot start plain sh -c 'look | grep libcuda.so.1 && exit; nvidia-smi; false'"
    words = "NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility"
    follow(fresh_node, Case("gpu-not-passed", line, words))


@needs.real_nvidia
def test_a_refusal_names_a_driver_root_that_does_not_exist(fresh_node):
    node, config = fresh_node, "/etc/nvidia-container-runtime/config.toml"
    node.real_nvidia(gpus=1)
    node.import_gpu_image("podman", "plain", user=True)
    node.must("hpc-hook install podman")
    node.must(f"sed -i '/^.nvidia-container-cli.$/a root = \"/run/nvidia/driver\"' {config}")
    start = f"{PODMAN} -e NVIDIA_VISIBLE_DEVICES=all plain true"
    for output in (node.run(start, user=True).stdout, node.run("hpc-hook doctor").stdout):
        assert "[driver-root-missing]" in output and '"/run/nvidia/driver"' in output
    node.must(f"sed -i '/^root = /d' {config}")
    node.must(start, user=True)
