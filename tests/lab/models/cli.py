"""A model of nvidia-container-cli. It records its arguments and repeats `configure`: the parsing
of flags, the choice of devices, the requirements, the look-up under /proc, the mounts and ldconfig.

It has libraries to mount, and versions to check, only on the stand-in driver.
"""

import ctypes
import getopt
import glob
import json
import operator
import os
import re
import signal
import sys
import time

VERSION = "@VERSION@"
NAME = "nvidia-container-cli"
OPTIONS = "debug= load-kmods no-pivot user user= root= ldcache= no-create-imex-channels version"
CONFIGURE_OPTIONS = (
    "pid= device= require= ldconfig= compute utility video graphics display ngx compat32"
    " mig-config= mig-monitor= imex-channel= no-cgroups no-devbind no-persistenced"
    " no-fabricmanager no-gsp-firmware no-cntlibs cuda-compat-mode="
)
FLAGS_SINCE = {
    "imex-channel=": (1, 15, 0),
    "no-persistenced": (1, 16, 2),
    "no-fabricmanager": (1, 16, 2),
    "no-gsp-firmware": (1, 16, 2),
    "no-create-imex-channels": (1, 17, 0),
    "no-cntlibs": (1, 17, 4),
    "cuda-compat-mode=": (1, 17, 7),
}
COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT, MS_BIND = 1, 2, 4, 8, 32, 4096
MNT_DETACH, CLONE_NEWNS, CLONE_NEWUSER = 2, 0x20000, 0x10000000
UNMAPPED = 65534
LIBRARIES = f"/usr/lib/{sys.implementation._multiarch}"
PROFILES = "/etc/nvidia/nvidia-application-profiles-rc.d"

libc = ctypes.CDLL(None, use_errno=True)
arguments = sys.argv[1:]
options = {}
release = tuple(int(part) for part in VERSION.split("-")[0].split("."))
mounted = []
debug_log = None


def log(text):
    if debug_log:
        stamp = time.strftime("%m%d %T.000000")
        print(f"I{stamp} {os.getpid()} model.c:1] {text}", file=debug_log, flush=True)


def fail(what, number):
    refuse(f"{what}: {os.strerror(number).lower()}")


def refuse(what):
    give_up(f"{NAME}: {what}")


def give_up(message):
    """Like the real tool, it takes its mounts back and removes the empty files under them."""
    for target in mounted:
        libc.umount2(target.encode(), MNT_DETACH)
        try:
            if os.lstat(target).st_size == 0:
                os.unlink(target)
        except OSError:
            pass
    print(message, file=sys.stderr, flush=True)
    log("shutting down library context")
    for service in ("nvcgo", "driver"):
        log(f"terminating {service} rpc service")
        log(f"{service} rpc service terminated successfully")
    sys.exit(1)


def parse(words, names, parser, command):
    """Add the flags among these words to `options`, and return the other words."""
    known = [name for name in names.split() if release >= FLAGS_SINCE.get(name, ())]
    # getopt has no optional values, so the list has both forms of --user.
    bare_user = "--user" in words[: words.index("configure")] if "configure" in words else False
    known = [name for name in known if name != ("user=" if bare_user else "user")]
    try:
        flags, rest = parser(words, "V", known)
    except getopt.GetoptError as error:
        given = next((word for word in words if word.startswith(f"--{error.opt}")), error.opt)
        sys.exit(f"{command}: unrecognized option '{given}'")
    for flag, value in flags:
        options.setdefault(flag, []).append(value)
    return rest


def option(flag, default=""):
    return options.get(flag, [default])[-1]


def items(flag):
    return [item for value in options.get(flag, ()) for item in value.split(",") if item]


def start_driver():
    """The stand-in driver's version, or None where the node has only device files."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        version = ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(nvml, "standin_version")))
    except (OSError, ValueError):
        return None
    nvml.nvmlErrorString.restype = ctypes.c_char_p
    if code := nvml.nvmlInit_v2():
        refuse(f"initialization error: nvml error: {nvml.nvmlErrorString(code).decode().lower()}")
    return version.decode()


def may_open(path):
    try:
        os.close(os.open(path, os.O_RDWR))
    except OSError as error:
        return not isinstance(error, (PermissionError, FileNotFoundError))
    return True


def find_gpus():
    """The device file of each GPU that opens, under every name that the tool knows it by."""
    paths = {}
    for slot in range(16):
        minor = slot
        try:
            with open(f"/proc/driver/nvidia/gpus/0000:{0x10 + slot:02x}:00.0/information") as file:
                minor = re.search(r"Device Minor:\s*(\d+)", file.read())[1]
        except (OSError, TypeError):
            pass
        if may_open(f"/dev/nvidia{minor}"):
            paths[slot] = f"/dev/nvidia{minor}"
    names = {}
    for index, (slot, path) in enumerate(paths.items()):
        uuid = f"gpu-00000000-0000-4000-8000-{slot:012x}"
        names |= dict.fromkeys((str(index), uuid, f"{0x10 + slot:02x}:00.0"), path)
    return names


def select_gpus(gpus):
    """With no GPU at all, the tool does not look at the names."""
    chosen = []
    for name in items("--device") if gpus else ():
        if name.lower() == "all":
            return dict.fromkeys([*chosen, *gpus.values()])
        key = re.sub(r"^0+:(?=\w+:)|^0+(?=\d+$)", "", name.lower())
        if key not in gpus:
            refuse(f"device error: {name}: unknown device")
        chosen.append(gpus[key])
    return dict.fromkeys(chosen)


def holds(condition, facts):
    parsed = re.fullmatch(r"(cuda|driver|arch|brand)(!=|[<>]=?|=)(.+)", condition, re.IGNORECASE)
    key, sign, wanted = parsed.groups() if parsed else ("", "", "")
    by_name = key.lower() == "brand"
    if not (sign in ("=", "!=") if by_name else re.fullmatch(r"\d[\d.]*", wanted)):
        refuse("requirement error: invalid expression")
    read = str.lower if by_name else lambda text: [*map(int, re.findall(r"\d+", text)), 0, 0][:3]
    return key.lower() not in facts or COMPARISONS[sign](read(facts[key.lower()]), read(wanted))


def check_requirements(driver, gpus):
    facts = {"cuda": "12.4", "driver": driver} if driver else {}
    facts |= {"arch": "8.0", "brand": "nvidia"} if driver and gpus else {}
    for requirement in options.get("--require", ()):
        choices = [filter(None, choice.split(",")) for choice in requirement.split()]
        if choices and not any(all(holds(one, facts) for one in choice) for choice in choices):
            first = requirement.split()[0]
            if first.startswith("cuda>"):
                first += ", please update your driver to a newer version"
                first += ", or use an earlier cuda container"
            refuse(f"requirement error: unsatisfied condition: {first}")


def find_container(rootfs):
    pid = option("--pid")
    process = f"/proc/{pid}" if pid else f"{rootfs}/proc/{os.getppid()}"
    try:
        return process, *(os.open(f"{process}/ns/{kind}", os.O_RDONLY) for kind in ("mnt", "user"))
    except OSError as error:
        return fail(f"container error: stat failed: {process}", error.errno)


def enter_container(process, mounts, users):
    if not os.path.samestat(os.fstat(users), os.stat("/proc/self/ns/user")):
        join(users, CLONE_NEWUSER, f"{process}/ns/user")
        if os.geteuid() == UNMAPPED:
            os.setgid(0)
            os.setuid(0)
    join(mounts, CLONE_NEWNS, f"{process}/ns/mnt")


def join(namespace, kind, path):
    if libc.setns(namespace, kind):
        fail(f"mount error: namespace association failed: {path}", ctypes.get_errno())


def resolve(rootfs, path):
    """Follow links as the container would."""
    done, pending = [], path.split("/")
    for _ in range(1000):
        if not pending:
            return "/".join([rootfs, *done])
        name = pending.pop(0)
        candidate = "/".join([rootfs, *done, name])
        if name == "..":
            if not done:
                break
            done.pop()
        elif os.path.islink(candidate):
            link = os.readlink(candidate)
            pending[:0] = link.split("/")
            done = [] if link.startswith("/") else done
        elif name not in ("", "."):
            done.append(name)
    return refuse(f"mount error: path error: {path} resolves outside of {rootfs}")


def create(source, target):
    """Before 1.12 the target is always opened, which fails on a socket."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    same = os.path.exists(target) and os.stat(target).st_mode == os.stat(source).st_mode
    if release < (1, 12) or not same:
        os.close(os.open(target, os.O_CREAT | os.O_NOFOLLOW, 0o755))


def bind(rootfs, path, flags, folder=None):
    """At the same path, or in that folder."""
    if not os.path.exists(path):
        return
    source = os.path.realpath(path)
    target = resolve(rootfs, f"{folder}/{os.path.basename(source)}" if folder else source)
    try:
        create(source, target)
    except OSError as error:
        fail(f"mount error: file creation failed: {target}", error.errno)
    log(f"mounting {source} at {target}")
    for step in (MS_BIND, MS_BIND | MS_REMOUNT | MS_NOSUID | flags):
        if libc.mount(source.encode(), target.encode(), None, step, None):
            fail(f"mount error: mount operation failed: {target}", ctypes.get_errno())
    mounted.append(target)


def driver_files(driver):
    """Each file with its folder in the container. A missing one is skipped in silence."""
    if "--utility" in options:
        programs = (f"{folder}/nvidia-smi" for folder in os.environ["PATH"].split(":"))
        yield next(filter(os.path.exists, programs), ""), "/usr/bin"
        yield f"{LIBRARIES}/libnvidia-ml.so.{driver}", LIBRARIES
    if "--compute" in options:
        yield f"{LIBRARIES}/libcuda.so.{driver}", LIBRARIES


def compat_libraries(rootfs, driver):
    """The image's own libcuda, where it is newer than the driver's."""
    found = glob.glob(f"{resolve(rootfs, '/usr/local/cuda/compat')}/libcuda.so.*.*")
    return [path for path in found if path.rpartition(".so.")[2][:3] > driver[:3]]


def channels():
    for daemon in ("persistenced", "fabricmanager"):
        if "--utility" in options and f"--no-{daemon}" not in options:
            yield f"/var/run/nvidia-{daemon}/socket"
    if "--compute" in options:
        yield os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps")


def control_nodes():
    yield "/dev/nvidiactl"
    if "--compute" in options:
        yield from ("/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
    if "--display" in options and os.path.exists("/dev/nvidiactl"):
        if not os.path.exists("/dev/nvidia-modeset"):
            fail("mount error: stat failed: /dev/nvidia-modeset", 2)
        yield "/dev/nvidia-modeset"


def run_ldconfig(rootfs, folders):
    program = option("--ldconfig", "@/sbin/ldconfig")
    if program.startswith("@") and not os.path.exists(program[1:]):
        fail(f"ldcache error: open failed: {program[1:]}", 2)
    command = ["ldconfig", "-r", rootfs, *folders]
    if folders and (status := os.spawnv(os.P_WAIT, "/sbin/ldconfig", command)):
        refuse(f"ldcache error: process {program.lstrip('@')} failed with error code: {status}")


def check_input(rest):
    if len(rest) != 1:
        sys.exit(f"Usage: {NAME} configure [OPTION...] ROOTFS")
    if not option("--pid", "1").isdecimal():
        fail("input error: parse pid failed", 22)
    if not os.path.isabs(rest[0]) or rest[0] == "/":
        refuse("input error: invalid rootfs directory")
    for channel in items("--imex-channel"):
        if not channel.isdecimal():
            refuse(f"error parsing IMEX info: unsupported IMEX channel value: {channel}")


def compat_mode():
    modes = {*options.get("--cuda-compat-mode", ()), *["disabled"] * ("--no-cntlibs" in options)}
    for mode in modes - {"mount", "ldconfig", "disabled"}:
        refuse(f"container error: invalid option: cuda-compat-mode={mode}")
    if "disabled" in modes:
        return "disabled"
    if len(modes) > 1:
        refuse("container error: only one cuda-compat-mode can be specified at a time")
    return modes.pop() if modes else "mount"


def configure(rootfs):
    with open("/run/lab/cli-fault") as file:
        fault = json.load(file)
    log(f"initializing library context (version={VERSION})")
    if not fault["after_mounts"]:
        suffer(fault)
    driver = start_driver()
    mode = compat_mode()
    container = find_container(rootfs)
    if "PATH" not in os.environ:
        refuse("detection error: environment variable PATH not found")
    gpus = select_gpus(find_gpus())
    for kind in ("mig-config", "mig-monitor"):
        if (name := [*items(f"--{kind}"), "all"][0]).lower() != "all":
            refuse(f"{kind} error: {name}: only 'all' devices are currently supported")
    check_requirements(driver, gpus)
    enter_container(*container)
    files = list(driver_files(driver)) if driver else []
    compat = compat_libraries(rootfs, driver) if driver and mode != "disabled" else []
    if mode == "mount" and "--compute" in options:
        files += [(path, LIBRARIES) for path in compat]
    if driver and {"--graphics", "--display"} & set(options):
        os.makedirs(profiles := resolve(rootfs, PROFILES), exist_ok=True)
        libc.mount(b"tmpfs", profiles.encode(), b"tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, None)
    for path, folder in files:
        bind(rootfs, path, MS_RDONLY | MS_NODEV, folder)
    for path in channels():
        bind(rootfs, path, MS_NODEV | MS_NOEXEC)
    for path in () if "--no-devbind" in options else control_nodes():
        bind(rootfs, path, MS_NOEXEC)
    for path in () if "--no-devbind" in options else gpus:
        bind(rootfs, path, MS_NOEXEC)
    if driver and (items("--mig-config") or items("--mig-monitor")):
        fail("mount error: stat failed: /proc/driver/nvidia/capabilities", 2)
    suffer(fault)
    mounted.clear()  # The real tool does not take its mounts back when ldconfig fails.
    preferred = [os.path.dirname(path)[len(rootfs) :] for path in compat if mode == "ldconfig"]
    run_ldconfig(rootfs, [*preferred, LIBRARIES] if driver else [])


def suffer(fault):
    if fault["hang"]:
        signal.pause()
    if fault["error"]:
        give_up(fault["error"])


if "configure" in arguments:
    with open("/run/lab/cli-calls", "a") as calls:
        calls.write(json.dumps(arguments) + "\n")
command = parse(arguments, OPTIONS, getopt.getopt, NAME)
if "--version" in options or "-V" in options:
    print(f"cli-version: {VERSION}\nlib-version: {VERSION}")
elif command[:1] == ["configure"]:
    rest = parse(command[1:], CONFIGURE_OPTIONS, getopt.gnu_getopt, f"{NAME} configure")
    check_input(rest)
    if path := option("--debug"):
        debug_log = sys.stderr if path == "/dev/stderr" else open(path, "a")  # noqa: SIM115
    configure(rest[0])
else:
    refuse("initialization error: nvml error: driver not loaded")
