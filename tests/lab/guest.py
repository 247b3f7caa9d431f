"""A throwaway guest on Debian's kernel, which has Yama, under QEMU's software emulation."""

import fcntl
import lzma
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from lab.image import BUSYBOX, CACHE, call

INIT = Path(__file__).with_name("guest-init.sh")
MODULES = ("virtio_pci", "9pnet_virtio", "9p")
PROGRAMS = ("qemu-system-x86_64", "cpio", "apt-get", "dpkg-deb")
QUICK_BOOT = "quiet panic=-1 mitigations=off cryptomgr.notests tsc=reliable no_timer_check"


class Unavailable(Exception):
    """This machine cannot run the guest."""


def kernel():
    """A folder with `vmlinux` and the modules. The package is unpacked once, never installed."""
    if platform.machine() != "x86_64" or not all(map(shutil.which, PROGRAMS)):
        raise Unavailable(f"the guest needs x86-64 and {', '.join(PROGRAMS)}")
    folder = CACHE / "kernel"
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / "kernel.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as work:
                unpack(download(Path(work))).rename(folder)
    return folder


def download(work):
    names = re.findall(
        r"Depends: (linux-image-\S+)", apt(work, "apt-cache depends linux-image-amd64")
    )
    if not names:
        raise Unavailable("apt knows no linux-image-amd64; run `apt-get update`")
    apt(work, f"apt-get download {names[0]}")
    return next(work.glob("*.deb"))


def apt(work, line):
    result = subprocess.run(line.split(), cwd=work, capture_output=True, text=True)
    if result.returncode:
        raise Unavailable(f"`{line}` failed: {result.stderr.strip()}")
    return result.stdout


def unpack(package):
    tree, result = package.with_name("tree"), package.with_name("kernel")
    call("dpkg-deb", "-x", package, tree)
    (result / "modules").mkdir(parents=True)
    image = next(tree.glob("boot/vmlinuz-*")).read_bytes()
    # Inside the emulator, unpacking xz would take longer than the boot. Debian 13's zstd is quick.
    if (start := image.find(b"\xfd7zXZ\0")) >= 0:
        image = lzma.LZMADecompressor().decompress(image[start:])
    (result / "vmlinux").write_bytes(image)
    found = {path.name.partition(".")[0]: path for path in tree.rglob("*.ko*")}
    for number, content in enumerate(in_load_order(MODULES, found, {}).values()):
        (result / f"modules/{number:02}.ko").write_bytes(content)
    return result


def in_load_order(names, found, loaded):
    """The package has no modules.dep, but each module names those it needs."""
    for name in names:
        if name in found and name not in loaded:  # Or it is built in.
            content = found[name].read_bytes()
            content = lzma.decompress(content) if found[name].suffix == ".xz" else content
            needed = re.search(rb"\0depends=([^\0]*)", content)[1].decode().split(",")
            in_load_order(needed, found, loaded)[name] = content
    return loaded


def run(share, seconds):
    """Run `share`/main.sh as root, and return what it printed.

    The guest has no network. It sees the machine's /usr read-only, and `share` at /share.
    """
    folder = kernel()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        write_initramfs(folder, work)
        exports = {"usr": "/usr,readonly=on", "share": share}
        argv = ["qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-nodefaults", "-no-reboot"]
        argv += ["-nic", "none", "-display", "none", "-serial", f"file:{work}/console"]
        argv += ["-kernel", folder / "vmlinux", "-initrd", work / "initramfs"]
        argv += ["-append", f"console=ttyS0 {QUICK_BOOT}"]
        for tag, path in exports.items():
            argv += ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none"]
            argv[-1] += ",multidevs=remap"
        subprocess.run(argv, stdin=subprocess.DEVNULL, check=True, timeout=seconds)
        console = (work / "console").read_text(errors="replace")
    assert "main.sh ended with 0" in console, console
    return console


def write_initramfs(folder, work):
    root = work / "root"
    shutil.copytree(folder / "modules", root / "modules")
    shutil.copy(BUSYBOX, root)
    shutil.copy(INIT, root / "init")
    (root / "init").chmod(0o755)
    call("sh", "-c", 'cd "$0" && find . | cpio -o -H newc --quiet > ../initramfs', root)
