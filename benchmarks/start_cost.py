"""`make bench`: the cost of whole starts with the hook, against the same starts without it.

    start_cost.py [ROUNDS]

Two throwaway nodes are set up alike, with NVIDIA's real tools where the machine has them, and one
gets the hook. All starts take shuffled turns. The CPU time is that of the node's whole cgroup, from
before a start until the last process that it left behind has ended.
"""

import random
import shutil
import statistics
import sys
import time
from pathlib import Path

from lab import driver, toolkit
from lab.twins import Twins, gpu_stack

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 60
WARM_UP, CROWD, CROWD_ROUNDS = 2, 64, 3
LIBRARIES = 316
CONFIG = "version: 1\nrules:\n  rendezvous: {level: full}\n"
PODMAN = "podman run --rm --pull=never --network=none"
GPU = "-e NVIDIA_VISIBLE_DEVICES=0 -e NVIDIA_DRIVER_CAPABILITIES=compute,utility"
CDI = "podman, a GPU through CDI, against `--device`"
# Each row's aim, its line without the hook and, if that differs, its line with it.
ROWS = {
    "podman, a container that asks for nothing": (1.03, f"{PODMAN} gpu true"),
    "enroot, the same": (1.03, "enroot start gpu true"),
    "podman, a GPU through nvidia-container-cli": (1.10, f"{PODMAN} {GPU} gpu true"),
    "enroot, a GPU through it too": (1.05, f"enroot start {GPU} gpu true"),
    CDI: (
        1.10,
        f"{PODMAN} --device nvidia.com/gpu=0 gpu true",
        f"{PODMAN} -e NVIDIA_VISIBLE_DEVICES=nvidia.com/gpu=0 gpu true",
    ),
}
# It stays in the node, so that entering the node is no part of a start.
SHELL = """
exec 3</tmp/lines 4>/tmp/statuses
while read -r line <&3; do eval "$line" 3<&- 4>&- >/tmp/said 2>&1; echo $? >&4; done
"""


def add_libraries(node):
    """The GPU tool's ldconfig reads each of an image's libraries, and the lab's image has few."""
    driver.build_image(node)
    folder = f"{driver.GPU_IMAGE}{driver.LIBRARIES}"
    present = int(node.must(f"ldconfig -r {driver.GPU_IMAGE} -p").split()[0])
    node.must(
        f"mkdir -p {folder} && find {driver.LIBRARIES} -maxdepth 1 -type f -size -300k"
        f" -name 'lib*.so.*' | grep -v -e nvidia -e cuda | sort | head -n {LIBRARIES - present}"
        f" | xargs cp -nt {folder} && ldconfig -r {driver.GPU_IMAGE}"
    )


def set_up(node):
    gpu_stack(node)
    node.add_stock_podman_hook()
    if not toolkit.obstacle():
        node.generate_cdi_spec()
        # Debian 12's podman reads no later version, and no field of one.
        node.must(
            "sed -i 's/^cdiVersion:.*/cdiVersion: 0.5.0/; /additionalGids:/,+1d' "
            + toolkit.CDI_SPEC
        )
    add_libraries(node)
    for engine in ("podman", "enroot") if shutil.which("enroot") else ("podman",):
        node.import_gpu_image(engine, user=True)
    node.write("/etc/hpc-hook/config.yaml", CONFIG)


class Meter:
    """Runs lines as the node's user, and says what each cost."""

    def __init__(self, node):
        self.node, self.cgroup = node, Path(node.cgroup)
        node.must("mkfifo /tmp/lines /tmp/statuses", user=True)
        node.daemons["meter"] = node.spawn(f"exec sh -c '{SHELL}'", user=True)
        self.lines = node.path("/tmp/lines").open("w", buffering=1)
        self.statuses = node.path("/tmp/statuses").open()
        self.idle = self._processes()

    def _processes(self):
        return sum(len(file.read_text().split()) for file in self.cgroup.rglob("cgroup.procs"))

    def _cpu_ms(self):
        return int((self.cgroup / "cpu.stat").read_text().split()[1]) / 1000

    def cost(self, line):
        """Milliseconds of CPU and on the clock."""
        cpu, began = self._cpu_ms(), time.perf_counter()
        print(line, file=self.lines)
        status = self.statuses.readline()
        wall = (time.perf_counter() - began) * 1000
        said = self.node.read("/tmp/said")
        assert status == "0\n" and "[hook-failed]" not in said, (line, said)
        deadline = time.monotonic() + 30
        while self._processes() > self.idle:
            assert time.monotonic() < deadline, f"a process outlives: {line}"
            time.sleep(0.005)
        return self._cpu_ms() - cpu, wall


def medians(turns, rounds):
    """For each key of `turns`, which gives a meter and a line, the medians of its costs."""
    costs, order, chance = {key: [] for key in turns}, list(turns), random.Random(0)
    for _ in range(rounds):
        chance.shuffle(order)
        for key in order:
            meter, line = turns[key]
            costs[key].append(meter.cost(line))
    return {key: [*map(statistics.median, zip(*each))] for key, each in costs.items()}


def print_starts(meters, rows):
    turns = {
        (name, side): (meter, lines[-side])
        for name, (_, *lines) in rows.items()
        for side, meter in enumerate(meters)
    }
    medians(turns, WARM_UP)
    costs = medians(turns, ROUNDS)
    print("\n| Whole start | CPU ms without | with | Ratio | Aim | Wall ms without | with |")
    print("|---|---|---|---|---|---|---|")
    for name, (aim, *_) in rows.items():
        (cpu, wall), (our_cpu, our_wall) = costs[name, 0], costs[name, 1]
        figures = f"{cpu:.0f} | {our_cpu:.0f} | {our_cpu / cpu:.2f} | {aim:.2f}"
        print(f"| {name} | {figures} | {wall:.0f} | {our_wall:.0f} |")


def print_crowd(meters):
    line = f"{PODMAN} {GPU} gpu true"
    crowd = f'p=; for i in $(seq {CROWD}); do {line} & p="$p $!"; done; s=0'
    crowd += "; for i in $p; do wait $i || s=1; done; [ $s = 0 ]"
    print(f"\n| {CROWD} GPU starts at once, under podman | CPU ms each | One alone | Ratio |")
    print("|---|---|---|---|")
    for name, meter in zip(("without the hook", "with it"), meters):
        alone = medians({0: (meter, line)}, 5 * CROWD_ROUNDS)[0][0]
        each = medians({0: (meter, crowd)}, CROWD_ROUNDS)[0][0] / CROWD
        print(f"| {name} | {each:.0f} | {alone:.0f} | {each / alone:.2f} |")


def main():
    has_enroot, obstacle = bool(shutil.which("enroot")), toolkit.obstacle()
    rows = {name: row for name, row in ROWS.items() if has_enroot or "enroot" not in name}
    if obstacle:
        del rows[CDI]
    tools = f"the model of NVIDIA's tools, as {obstacle}" if obstacle else "NVIDIA's real tools"
    print(f"Python {sys.version.split()[0]}, rootless, {tools}; medians of {ROUNDS} rounds")
    with Twins(set_up, "podman enroot" if has_enroot else "podman") as twins:
        twins.must(f"{PODMAN} gpu true", user=True)  # Rootless podman keeps a process from here on.
        meters = twins.both(Meter)
        print_starts(meters, rows)
        print_crowd(meters)


if __name__ == "__main__":
    main()
