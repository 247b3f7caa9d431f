"""A report folder, a cache or a syslog that hangs stops no start."""

import pytest

from lab import PERSISTENCED

RUN = "hpc-hook-runtime run -b /tmp/b c"
FOLDER = "/run/nvidia-persistenced"
# Every access to a FUSE mount waits while its server, which this process is, reads no request.
HANG = "exec 9<>/dev/fuse; mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 hang {}"
DEAF_SYSLOG = """
import socket, time
new = lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
server = new()
server.bind("/run/deaf")
try:
    while True:
        new().sendto(b"x", socket.MSG_DONTWAIT, "/run/deaf")
except BlockingIOError:
    open("/run/ready", "w")
    time.sleep(600)
"""


@pytest.fixture
def start(gpu_node):
    def bind(spec):
        mount = {"destination": FOLDER, "source": FOLDER, "type": "bind", "options": ["rbind"]}
        spec["mounts"].append(mount)

    def run():
        assert gpu_node.must(RUN) == "persistenced\n"
        assert len(gpu_node.cli_calls()) == 1

    ask = ["ask-socket", PERSISTENCED]
    gpu_node.write_bundle("/tmp/b", ask, ["NVIDIA_VISIBLE_DEVICES=all"], edit=bind)
    gpu_node.write("/etc/hpc-hook/config.yaml", "reports: {folder: /srv/reports}\n")
    gpu_node.must("rm -rf /run/ready /var/lib/hpc-hook; mkdir -p /srv/reports")
    run()
    return run


@pytest.mark.parametrize("folder", ["/srv/reports", "/var/lib/hpc-hook"])
def test_a_filesystem_that_hangs(gpu_node, start, folder):
    if gpu_node.run("test -e /dev/fuse || mknod /dev/fuse c 10 229; : </dev/fuse").returncode:
        pytest.skip("the machine has no FUSE")
    server = gpu_node.spawn(f"{HANG.format(folder)} && touch /run/ready && sleep 600")
    gpu_node.wait_for("test -e /run/ready")
    try:
        assert gpu_node.run(f"timeout 0.5 ls {folder}").returncode == 124
        start()
    finally:
        server.stop()
        gpu_node.must(f"umount -l {folder}")
    assert "outcome=started" in gpu_node.syslog()[-1]


def test_a_cache_that_stays_locked(gpu_node, start):
    holder = gpu_node.spawn("flock /var/lib/hpc-hook/cache sh -c 'touch /run/ready; sleep 600'")
    gpu_node.wait_for("test -e /run/ready")
    gpu_node.must("echo '# changed' >> /etc/hpc-hook/config.yaml")
    try:
        start()
    finally:
        holder.stop()


def test_a_syslog_that_reads_nothing(gpu_node, start):
    count = "ls /srv/reports/*/reports/n1 | wc -l"
    before = int(gpu_node.must(count))
    gpu_node.write("/srv/deaf.py", DEAF_SYSLOG)
    server = gpu_node.spawn("/opt/hpc-hook/bin/python /srv/deaf.py")
    gpu_node.wait_for("test -e /run/ready && mount --bind /run/deaf /dev/log")
    try:
        assert gpu_node.run("timeout 0.5 logger full").returncode == 124
        start()
    finally:
        gpu_node.must("umount -l /dev/log")
        server.stop()
    assert int(gpu_node.must(count)) == before + 1
