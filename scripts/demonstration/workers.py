"""The demo's `manage.py runbus`."""

import os
import signal
import subprocess
import sys
import time
from typing import Self

from example_project.shop.tasks.stock import take_inventory
from scripts.devdb.folders import CLONE

PATIENCE = 120
# A runbus that has ended stays away this many seconds, so that the dashboard shows its absence.
RESTART_AFTER = 10

# Reads a line from us. If its input ends first, we were killed, and runbus has to follow.
TETHER = 'read -r line || kill -s KILL -- "-$0"'


class Workers:
    def __init__(self) -> None:
        self.log = CLONE / ".dev" / f"demo-{os.getpid()}.log"
        self._restart_at: float | None = None

    def __enter__(self) -> Self:
        self.log.parent.mkdir(exist_ok=True)
        self.log.write_text("")
        self._start()
        try:
            self._wait_for_a_first_job()
        except BaseException:
            self._stop()
            raise
        return self

    def _start(self) -> None:
        with self.log.open("a") as log:
            self._runbus = subprocess.Popen(
                [sys.executable, CLONE / "manage.py", "runbus", "-v", "2"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Were Ctrl-C to reach it too, our request to drain would be its second: stop now.
                start_new_session=True,
            )
        self._tether = subprocess.Popen(
            ["/bin/sh", "-c", TETHER, str(self._runbus.pid)],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def __exit__(self, *exception: object) -> None:
        try:
            print("\nLetting the running jobs finish. Ctrl-C stops at once.")
        finally:
            self._stop()
        if self._runbus.returncode == 0:
            self.log.unlink(missing_ok=True)

    def keep_running(self) -> None:
        """Start a runbus that has ended again, as a process manager would after Stop or a crash."""
        if (status := self._runbus.poll()) is None:
            return
        if self._restart_at is None:
            self._restart_at = time.monotonic() + RESTART_AFTER
            print(f"\nrunbus ended with status {status}. It starts again in {RESTART_AFTER} s.")
        elif time.monotonic() >= self._restart_at:
            self._restart_at = None
            self._tether.communicate(b"done\n")
            self._start()

    def _require_running(self) -> None:
        if (status := self._runbus.poll()) is not None:
            sys.exit(f"{self._log_tail()}\nrunbus ended with status {status}. See {self.log}.")

    def _wait_for_a_first_job(self) -> None:
        first = take_inventory.using(priority=100).enqueue()
        deadline = time.monotonic() + PATIENCE
        while not first.is_finished:
            self._require_running()
            if time.monotonic() > deadline:
                sys.exit(f"{self._log_tail()}\nrunbus ran no job. See {self.log}.")
            time.sleep(0.1)
            first.refresh()

    def _stop(self) -> None:
        # As with runbus itself, only Ctrl-C cuts the drain short.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, frame: None)
        while self._runbus.poll() is None:
            self._runbus.send_signal(signal.SIGINT)
            try:
                self._runbus.wait(PATIENCE)
            except KeyboardInterrupt:
                continue
            except subprocess.TimeoutExpired:
                self._runbus.kill()
        self._tether.communicate(b"done\n")

    def _log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-30:])
