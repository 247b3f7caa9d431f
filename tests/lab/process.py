"""A shell line that runs in a node."""

import os
import select
import subprocess

TIMED_OUT = 124
# Tells the owner its pid in the node, and keeps that descriptor from the command.
ANNOUNCE = 'echo $$ >&{0}; exec "$@" {0}>&-'


def memory_file(text=""):
    descriptor = os.memfd_create("lab")
    os.pwrite(descriptor, text.encode(), 0)
    return open(descriptor, "rb", buffering=0)


class Process:
    """`pid` is its number in the node, where it leads a session."""

    def __init__(self, enter, argv, stdin):
        self._enter = enter
        # A file, not a pipe: a process left behind would hold a pipe open.
        with memory_file() as file:
            self._output = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDWR | os.O_APPEND)
        reader, writer = os.pipe()
        with memory_file(stdin) as given, open(reader) as announced:
            self._outer = subprocess.Popen(
                [*enter, "setsid", "bash", "-c", ANNOUNCE.format(writer), "-", *argv],
                stdin=given,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[writer],
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                umask=0o022,
            )
            # nsenter keeps the pipe open while it waits, so only one line is read.
            os.close(writer)
            pid = announced.readline()
        assert pid, f"could not enter the node: {self.output()}"
        self.pid = int(pid)

    def __del__(self):
        os.close(self._output)

    def output(self):
        """Both streams so far."""
        size = os.fstat(self._output).st_size
        return os.pread(self._output, size, 0).decode(errors="replace")

    def running(self):
        return self._outer.poll() is None

    def wait(self, timeout=60):
        """The exit status; 124 if the time ran out and the process had to be stopped."""
        if self._ends_within(timeout):
            return self._outer.wait()
        self.stop()
        return TIMED_OUT

    def stop(self, grace=5):
        """End its process group: TERM, then KILL."""
        self._signal("TERM")
        if not self._ends_within(grace):
            self._signal("KILL")
        self._outer.wait()

    def _ends_within(self, seconds):
        """Popen.wait with a time limit polls, and so notices the end up to 50 ms late."""
        if not self.running():
            return True
        with open(os.pidfd_open(self._outer.pid), "rb", buffering=0) as ending:
            watch = select.poll()
            watch.register(ending, select.POLLIN)
            return bool(watch.poll(seconds * 1000))

    def _signal(self, name):
        if self.running():
            kill = f"kill -{name} -- -{self.pid}"
            subprocess.run([*self._enter, "bash", "-c", kill], capture_output=True)
