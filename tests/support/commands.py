"""Running management commands, each in a process group of its own."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil

from djbus.models import Process
from tests.support.waiting import PATIENCE, wait_for

# It saves an interpreter, where the scheduler is no part of what a test promises.
WORKERS_ONLY = "--only=workers"


class Command:
    def __init__(self, argv, *, cwd, env, files):
        self._stdout = files.with_suffix(".out")
        self._stderr = files.with_suffix(".err")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.pid = self._process.pid

    @property
    def output(self):
        return self._stdout.read_text(encoding="utf-8", errors="replace")

    @property
    def log(self):
        return self._stderr.read_text(encoding="utf-8", errors="replace")

    @property
    def status(self):
        """The exit status; None while it runs."""
        return self._process.poll()

    def signal(self, number, *, group=False):
        (os.killpg if group else os.kill)(self.pid, number)

    def wait(self, timeout=PATIENCE):
        return self._process.wait(timeout)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        """Ends the whole group, which may have outlived its leader."""
        if self.status is not None and psutil.pid_exists(self.pid):
            # A pid is reused only once its group is empty: this one is a stranger's.
            return
        # macOS answers EPERM for a group of zombies.
        with suppress(ProcessLookupError, PermissionError):
            self.signal(signal.SIGKILL, group=True)
        self.wait()

    def transcript(self):
        line = " ".join(self._process.args[1:])
        return f"$ {line}  (pid {self.pid}, status {self.status})\n{self.output}{self.log[-20000:]}"


class Host(Command):
    """One `runbus`: a supervisor and its children."""

    def processes(self, role=None):
        """Its rows in `Process`."""
        rows = list(Process.objects.order_by("started_at"))
        own = {row.id for row in rows if row.role == "supervisor" and row.pid == self.pid}
        return [row for row in rows if own & {row.id, row.supervisor} and role in (None, row.role)]

    def workers(self):
        return self.processes("worker")

    def registered(self, workers=1):
        """Waits until that many workers and any scheduler have rows, and returns the host."""
        needs_none = WORKERS_ONLY in self._process.args

        def complete():
            assert self.status is None, self.log
            return len(self.workers()) >= workers and (needs_none or self.processes("scheduler"))

        # Interpreters take long to start, and each look costs a share of the same cores.
        wait_for(complete, interval=0.15)
        return self


def has_ended(pid):
    """Also true of an orphan that nothing reaps, as in a container without an init."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
