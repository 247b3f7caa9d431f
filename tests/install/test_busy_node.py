"""Commands that an admin, or Slurm as root, runs while users' containers start."""

import re

import pytest

from lab import PYXIS_IMAGE, needs

GPU = "NVIDIA_VISIBLE_DEVICES=all"
PODMAN = f"podman run --rm --pull=never --network=none -e {GPU} lab"
ENROOT = f"enroot start -e {GPU} lab"
WRAPPER = "/usr/libexec/hpc-hook/hpc-hook-runtime"
STOCK_HOOK = """{"version": "1.0.0", "when": {"always": true}, "stages": ["prestart"],
"hook": {"path": "/usr/bin/nvidia-container-runtime-hook", "args": ["hook", "prestart"]}}"""
COUNT = "grep -c nvidia-persistenced/socket /proc/self/mountinfo"


@pytest.fixture(scope="module", autouse=True)
def stock_stack(node):
    node.mock_nvidia("1.17.8")
    node.mock_driver("550.54.15", 1)
    node.write("/usr/share/containers/oci/hooks.d/oci-nvidia-hook.json", STOCK_HOOK)
    node.write("/etc/nvidia-container-runtime/config.toml", "nvidia-container-cli.no-cgroups=true")
    node.import_image("podman", user=True)


@pytest.fixture(autouse=True)
def uninstalled(node):
    node.must("hpc-hook uninstall")
    node.cli_calls()


@needs.enroot
@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_a_start_that_has_listed_enroots_hooks_gets_its_gpus_once(node, command):
    node.import_image("enroot", user=True)
    if command == "uninstall":
        node.must("hpc-hook install enroot")
    wait = "#!/bin/sh\ntouch /tmp/begun; while [ -e /tmp/begun ]; do sleep 0.1; done\n"
    node.write("/etc/enroot/hooks.d/50-slow.sh", wait, 0o755)
    job = node.spawn(f"{ENROOT} {COUNT}", user=True)
    node.wait_for("test -e /tmp/begun")
    node.must(f"hpc-hook {command} enroot; rm /tmp/begun")
    status = job.wait()
    node.must("rm /etc/enroot/hooks.d/50-slow.sh")
    assert (status, len(node.cli_calls())) == (0, 1)


@needs.enroot
def test_200_starts_during_a_loop_of_install_and_uninstall_get_their_gpus_once(node):
    node.import_image("enroot", user=True)
    changes = "hpc-hook install podman enroot && sleep 2 && hpc-hook uninstall"
    loop = node.spawn(f"until [ -e /run/enough ]; do {changes} || exit; done")
    starts = [f"for n in $(seq 100); do {start} {COUNT}; done" for start in (PODMAN, ENROOT)]
    output = node.must(f"{' & '.join(starts)}; wait", user=True, timeout=900)
    node.must("touch /run/enough")
    assert loop.wait() == 0, loop.output()
    assert loop.output().count("hpc-hook is uninstalled") > 2
    # NVIDIA's hook misses the kernel module.
    said = [line for line in output.splitlines() if not re.search("nvidia_uvm|/proc/modules", line)]
    assert said == ["1"] * 200
    assert len(node.cli_calls()) == 200
    assert 0 < sum("outcome=started" in line for line in node.syslog()) < 200


@pytest.mark.parametrize("state", ["installed", "uninstalled"])
def test_root_acts_on_a_users_state_only_as_that_user(node, state):
    node.must("hpc-hook install docker" + " && hpc-hook uninstall" * (state == "uninstalled"))
    node.write("/srv/runtime", "#!/bin/sh\necho $(id -u) $(id -G)\n", 0o755)
    node.must("mkdir -p ~/state && ln -sfn /run ~/link", user=True)
    user = node.must("/srv/runtime", user=True)

    def acts_as(words):
        return node.must(f"HPC_HOOK_RUNTIME=/srv/runtime {WRAPPER} {words}")

    for folder in ("state", "state/not-made", "link"):
        assert acts_as(f"--rootless=true --root=/home/job/{folder} delete c") == user
    assert acts_as("--root /home/job/state/ kill c TERM") == user
    assert acts_as("--root /var/run/runc delete c") == "0 0\n"
    assert acts_as("exec c ls --root /home/job/state") == "0 0\n"


@needs.pyxis
def test_a_trial_start_by_root_locks_no_user_out(fresh_node):
    node = fresh_node
    node.import_image("pyxis")
    paths = (f"ENROOT_{kind}_PATH /tmp/enroot/{kind}/$(id -u)\n" for kind in ("RUNTIME", "DATA"))
    node.write("/etc/enroot/enroot.conf", "".join(paths) + "ENROOT_CACHE_PATH /tmp/enroot/cache\n")
    node.start_slurm()
    node.must("hpc-hook install enroot")
    node.run("hpc-hook doctor --run", env={"HOME": "/home/job"})
    assert any("engine=enroot" in line for line in node.syslog())
    assert node.must("find /home/job /tmp -mindepth 1 -user root -path '*enroot*'") == ""
    node.must(f"srun --container-image={PYXIS_IMAGE} true", user=True)
