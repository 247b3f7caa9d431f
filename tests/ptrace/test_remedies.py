"""The remedies of the rule `ptrace`, under Docker's seccomp profile."""

import json

import pytest

from remedies import REPORT, as_root, each, follow

DOCKER = "docker run --rm --pull=never --network=none"
HOOKED = f"{DOCKER} --runtime=hpc-hook -e HPC_HOOK=on --device /dev/kfd"
PROFILE = "--security-opt seccomp=/srv/profile.json"
CALLS = ["pidfd_open", "pidfd_getfd", "process_vm_readv", "process_vm_writev"]
# A process that has changed its user or its groups is closed to its siblings in the same way.
READ = """\
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  int status;
  struct iovec place = {&status, 1};
  prctl(PR_SET_DUMPABLE, 0);
  if (fork()) return wait(&status) < 0 || status;
  if (process_vm_readv(getppid(), &place, 1, &place, 1, 0) == 1) return 0;
  perror("process_vm_readv()");
  return 1;
}
"""


def denying(*calls):
    rules = [{"names": calls, "action": "SCMP_ACT_ERRNO"}]
    profile = json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules})
    return f"echo '{profile}' > /srv/profile.json"


CASES = [
    as_root("pidfd-getfd-denied", "--cap-add=SYS_PTRACE", f"{DOCKER} {{}} lab siblings"),
    as_root(
        "cma-denied",
        "--cap-add=SYS_PTRACE",
        f"{DOCKER} -v /srv:/srv:ro {{}} lab /srv/read",
    ),
    as_root(
        "seccomp-blocks-siblings",
        "allow the calls in the profile",
        f"{HOOKED} {PROFILE} lab siblings",
        fault=denying("pidfd_getfd", "acct"),
        command=denying("acct"),
        named_by=REPORT,
    ),
    as_root(
        "seccomp-profile-strict",
        "allow pidfd_open, pidfd_getfd, process_vm_readv and process_vm_writev in the profile",
        f"{HOOKED} {PROFILE} lab siblings",
        fault=denying("ptrace", *CALLS),
        command=denying("ptrace"),
        named_by=REPORT,
    ),
]
UNPROVOKED = {
    "The node has the machine's kernel, whose Yama the tests may not set.": """
        yama-blocks-siblings yama-forbids-ptrace
    """,
}


@pytest.fixture(scope="module")
def docker(node):
    node.must("hpc-hook install docker && mknod -m 666 /dev/kfd c 1 3")
    node.must("cc -o /srv/read -x c -", stdin=READ)
    node.start_docker()
    node.import_image("docker")
    return node


@each(CASES)
def test_under_docker(docker, case):
    follow(docker, case)
