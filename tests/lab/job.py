"""job [NAME=VALUE]...: start the lab's image with these variables and an OCI runtime alone.

That takes a fraction of an engine's time. The caller's environment says the rest:
JOB is the container's shell line, RUNTIME the runtime, EDIT a Python statement that changes `spec`,
and HOOK a shell line that is the only prestart hook, and has the container's `$pid`.
"""

import json
import os
import sys

PID = """pid=$(grep -o '"pid": *[0-9]*' | tr -dc 0-9); """


def join(kind, path=None):
    """Use the host's namespace of this kind, or the one at the path."""
    others = [entry for entry in spec["linux"]["namespaces"] if entry["type"] != kind]
    spec["linux"]["namespaces"] = others + [{"type": kind, "path": path}] * bool(path)


def mount(source, target, kind="bind"):
    options = ["rbind"] * (kind == "bind")
    others = [entry for entry in spec["mounts"] if entry["destination"] != target]
    new = {"source": source, "destination": target, "type": kind, "options": options}
    spec["mounts"] = [*others, new]


with open("/srv/job.json") as template:
    spec = json.load(template)
spec["process"]["env"] += sys.argv[1:]
spec["process"]["args"][-1] = os.environ.get("JOB", spec["process"]["args"][-1])
if line := os.environ.get("HOOK"):
    hook = {"path": "/bin/sh", "args": ["sh", "-c", PID + line], "env": ["PATH=/usr/sbin:/usr/bin"]}
    spec["hooks"] = {"prestart": [hook]}
exec(os.environ.get("EDIT", ""))

name = f"job-{os.getpid()}"
os.mkdir(f"/tmp/{name}")
with open(f"/tmp/{name}/config.json", "w") as config:
    json.dump(spec, config)
runtime = os.environ.get("RUNTIME", "runc")
os.execvp(runtime, [runtime, "run", "--bundle", f"/tmp/{name}", name])
