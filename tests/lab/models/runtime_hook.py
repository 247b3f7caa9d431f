"""A model of nvidia-container-runtime-hook: two variables become a call of nvidia-container-cli."""

import json
import os
import sys

CLI = "/usr/bin/nvidia-container-cli"
EVERY_CAPABILITY = "compat32,compute,display,graphics,ngx,utility,video"

if sys.argv[-1] != "prestart":
    sys.exit()
state = json.load(sys.stdin)
with open(os.path.join(state["bundle"], "config.json")) as file:
    spec = json.load(file)
variables = dict(entry.partition("=")[::2] for entry in spec["process"].get("env", []))
devices = variables.get("NVIDIA_VISIBLE_DEVICES") or "void"
if devices == "void":
    sys.exit()

capabilities = variables.get("NVIDIA_DRIVER_CAPABILITIES") or "compute,utility"
capabilities = EVERY_CAPABILITY if capabilities == "all" else capabilities
flags = [] if devices == "none" else [f"--device={devices}"]
flags += [f"--{name}" for name in sorted(capabilities.split(","))]
if tuple(map(int, ["@VERSION@"][0].split("."))) >= (1, 17, 7):
    flags.append("--cuda-compat-mode=ldconfig")
rootfs = os.path.join(state["bundle"], spec["root"]["path"])
start = [CLI, "--load-kmods", "configure", "--ldconfig=@/sbin/ldconfig"]
os.environ["PATH"] = os.environ.get("PATH", "") + ":/usr/sbin:/usr/bin"
os.execv(CLI, [*start, *flags, f"--pid={state['pid']}", rootfs])
