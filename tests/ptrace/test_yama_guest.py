"""The real guard, wrapper and runtimes on a kernel that has Yama. One boot serves every test."""

import json
import shutil
from pathlib import Path

import pytest

from lab import CHECKOUT, guest, image, needs

pytestmark = [needs.root, *map(needs.program, ("runc", "crun", "musl-gcc"))]

HERE = Path(__file__).parent
BOTH_WAYS = ["sh", "-c", "workers fork; workers exec"]
# The usual ones, without CAP_SYS_PTRACE.
CAPABILITIES = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_KILL", "CAP_SETGID", "CAP_SETUID"]
ALLOWED, REFUSED = "ALLOWED", "REFUSED"


def process(args, uid=0):
    sets = ["bounding"] if uid else ["bounding", "effective", "permitted"]
    return {
        "user": {"uid": uid, "gid": uid},
        "args": args,
        "env": ["PATH=/bin:/usr/bin"],
        "cwd": "/",
        "capabilities": dict.fromkeys(sets, CAPABILITIES),
    }


def spec(args, libc="glibc", uid=0, rootless=False, own_pids=True, volumes=()):
    kinds = ["mount", *["pid"] * own_pids, *["user"] * rootless]
    linux = {"namespaces": [{"type": kind} for kind in kinds]}
    if rootless:
        ids = [{"containerID": 0, "hostID": 1000, "size": 1}]
        linux |= {"uidMappings": ids, "gidMappings": ids}
    mounts = [
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
        *({"destination": v, "type": "bind", "source": v, "options": ["rbind"]} for v in volumes),
    ]
    root = {"path": f"/opt/{'job' if rootless else 'root'}/{libc}"}
    parts = {"root": root, "process": process(args, uid), "mounts": mounts, "linux": linux}
    return {"ociVersion": "1.0.2", **parts}


def bundles():
    python = {"args": ["python3", "-S", "/pool.py"], "volumes": ["/usr"]}
    dropping = "/usr/bin/setpriv --reuid=1000 --regid=1000 --clear-groups workers fork"
    without_variables = ["sh", "-c", "workers fork; env -i /bin/workers exec"]
    result = {
        "rootful-dropping": spec(dropping.split(), volumes=["/usr"]),
        "rootful-static": spec(["static-workers", "fork"]),
        "rootful-host-pids": spec(BOTH_WAYS, own_pids=False),
        "rootful-listing": spec(
            ["sh", "-c", "workers fork; ls /.hpc-hook; cat /etc/ld.so.preload"]
        ),
        "waiting": spec(["workers", "wait"], uid=1000),
        "waiting-host-pids": spec(["workers", "wait"], uid=1000, own_pids=False),
    }
    for kind, rootless in (("rootful", False), ("rootless", True)):
        result[f"{kind}-glibc"] = spec(without_variables, rootless=rootless)
        result[f"{kind}-musl"] = spec(BOTH_WAYS, "musl", rootless=rootless)
        result[f"{kind}-python"] = spec(**python, rootless=rootless)
    return result


def build_image(root, compiler):
    for name in ("bin", "etc", "tmp"):
        (root / name).mkdir(parents=True)
    shutil.copy(image.BUSYBOX, root / "bin")
    for name in ("sh", "env", "ls", "cat"):
        (root / "bin" / name).symlink_to("busybox")
    image.call(compiler, "-o", root / "bin/workers", HERE / "workers.c")


def build_images(folder):
    glibc, musl = folder / "glibc", folder / "musl"
    build_image(glibc, "cc")
    image.add_files(glibc, image.libraries(glibc / "bin/workers"))
    image.call("musl-gcc", "-static", "-o", glibc / "bin/static-workers", HERE / "workers.c")
    shutil.copy(HERE / "pool.py", glibc)
    build_image(musl, "musl-gcc")
    image.add_files(musl, ["/lib/ld-musl-x86_64.so.1"])


def fill(share):
    package = share / "product/hpc_hook"
    shutil.copytree(CHECKOUT / "hook/hpc_hook", package, ignore=shutil.ignore_patterns("*.pyc"))
    image.call("/usr/bin/python3", "-m", "compileall", "-q", package)  # Slow under emulation.
    build_images(share / "images")
    for name, content in bundles().items():
        (share / "bundles" / name).mkdir(parents=True)
        (share / "bundles" / name / "config.json").write_text(json.dumps(content))
    (share / "process.json").write_text(json.dumps(process(["workers", "fork"], uid=1000)))
    shutil.copy(HERE / "yama.sh", share / "main.sh")
    (share / "results").mkdir()
    image.call("chmod", "-R", "a+rX", share)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    share = tmp_path_factory.mktemp("share")
    try:
        guest.kernel()
    except guest.Unavailable as reason:
        pytest.skip(str(reason))
    fill(share)
    guest.run(share, seconds=1200)
    return {path.name: path.read_text() for path in (share / "results").iterdir()}


def test_the_hook_never_fell_back(results):
    assert results["fallbacks"] == ""
    assert not {name: text for name, text in results.items() if "[hook-failed]" in text}


@pytest.mark.parametrize("libc", ["glibc", "musl"])
@pytest.mark.parametrize("kind", ["rootful", "rootless"])
@pytest.mark.parametrize("runtime", ["runc", "crun"])
def test_at_scope_1_forked_and_execed_siblings_need_the_hook(results, runtime, kind, libc):
    name = f"1-{runtime}-{kind}-{libc}"
    assert results[f"{name}-without"].split() == [REFUSED] * 2
    assert results[name].split() == [ALLOWED] * 2


@pytest.mark.parametrize("kind", ["rootful", "rootless"])
def test_every_start_method_of_multiprocessing_works(results, kind):
    assert results["1-python-without"].split() == [REFUSED] * 3
    assert results[f"1-python-{kind}"].split() == [ALLOWED] * 3


def test_the_grant_outlasts_an_entry_point_that_drops_root(results):
    assert results["1-dropped-root"].split() == [ALLOWED]


def test_siblings_work_in_the_hosts_pid_namespace(results):
    assert results["1-host-pids"].split() == [ALLOWED] * 2


@pytest.mark.parametrize("bundle", ["waiting", "waiting-host-pids"])
def test_the_same_uid_outside_a_rootful_container_is_still_refused(results, bundle):
    assert results[f"0-{bundle}-outsider"].split() == [ALLOWED]
    assert results[f"1-{bundle}-outsider"].split() == [REFUSED]


@pytest.mark.parametrize("shape", ["session", "launcher", "orphan"])
@pytest.mark.parametrize("bundle", ["waiting", "waiting-host-pids"])
def test_siblings_work_in_an_exec_session(results, bundle, shape):
    assert results[f"1-{bundle}-{shape}"].split() == [ALLOWED]


def test_a_static_program_gets_the_capability_at_full_only(results):
    assert results["1-static"].split() == [REFUSED]
    assert results["1-static-full"].split() == [ALLOWED]


def test_scope_0_needs_no_library(results):
    assert results["0-library"].split() == [ALLOWED]


def test_scope_2_names_the_remedy_at_fix(results):
    assert "[yama-blocks-siblings]" in results["2-fix"]
    assert "HPC_HOOK_PTRACE=full" in results["2-fix"]
    assert results["2-fix"].split()[-2:] == [REFUSED] * 2


def test_scope_2_gets_the_capability_at_full(results):
    assert results["2-full-rootful"].split() == [ALLOWED] * 2
    assert results["2-full-rootless"].split() == [ALLOWED] * 2
    assert results["2-full-session"].split() == [ALLOWED]


def test_a_rootful_container_in_the_hosts_pid_namespace_never_gets_the_capability(results):
    assert "a PID namespace of its own" in results["2-full-host-pids"]
    assert results["2-full-host-pids"].split()[-2:] == [REFUSED] * 2


def test_scope_3_says_what_does_work(results):
    assert "[yama-forbids-ptrace]" in results["3-full"]
    assert "expandable_segments:False" in results["3-full"]
    assert results["3-full"].split()[-2:] == [REFUSED] * 2
