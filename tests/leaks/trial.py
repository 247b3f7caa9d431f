"""trial.py KIND FILE: a program that holds a GPU. FILE gets the pids: the parent's comes first."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time


def retitle():
    """What setproctitle does, as in vLLM's workers: the command and the environment are gone."""
    with open("/proc/self/stat") as file:
        fields = file.read().rpartition(")")[2].split()
    start, end = int(fields[45]), int(fields[48])
    ctypes.memmove(start, b"VLLM::EngineCore".ljust(end - start, bytes(1)), end - start)


def work(ready, titled):
    if titled:
        retitle()
    os.open("/dev/nvidia0", os.O_RDWR)
    ready.send(None)
    time.sleep(600)


def with_worker(method, titled=False):
    context = multiprocessing.get_context(method)
    reader, writer = context.Pipe(duplex=False)
    worker = context.Process(target=work, args=[writer, titled])
    worker.start()
    reader.recv()
    return worker.pid


def with_program(**options):
    command = ["sh", "-c", "exec 3</dev/nvidia0; echo; exec sleep 600"]
    program = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
    program.stdout.readline()
    return program.pid


def with_bare_fork():
    if pid := os.fork():
        return pid
    time.sleep(600)
    os._exit(0)


def daemonise(forks, output):
    for done in range(forks):
        if os.fork():
            os._exit(0)
        if not done:
            os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2) if output else ():
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream)


DAEMONS = {
    "daemon": (1, os.devnull),
    "daemon-with-log": (2, "/tmp/daemon.log"),
    "daemon-that-keeps-its-output": (1, None),
}
RANK = {"TORCHELASTIC_RUN_ID": "none", "LOCAL_RANK": "0"}
WORKERS = {
    "spawn": lambda: with_worker("spawn"),
    "forkserver": lambda: with_worker("forkserver"),
    "titled-spawn": lambda: with_worker("spawn", titled=True),
    "titled-fork": lambda: with_worker("fork", titled=True),
    "torchrun": lambda: with_program(env={**os.environ, **RANK}, start_new_session=True),
    "program": with_program,
    "bare-fork": with_bare_fork,
    "fork-then-exec": with_bare_fork,
}

if __name__ == "__main__":
    kind, path = sys.argv[1:]
    if kind in DAEMONS:
        daemonise(*DAEMONS[kind])
    if kind == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if kind == "persistenced":
        ctypes.CDLL(None).prctl(15, b"nvidia-persistenced")
    os.open("/dev/nvidia0", os.O_RDWR)
    workers = [] if kind in DAEMONS else [WORKERS.get(kind, lambda: with_worker("fork"))()]
    with open(path, "w") as file:
        print(os.getpid(), *workers, file=file)
    if kind.endswith("then-exec"):
        os.execlp("sleep", "sleep", "600")
    time.sleep(600)
