"""What every child does: set itself up from its parent's config, and loop until it is drained."""

import gc
import os
import selectors
import socket
from time import monotonic

from django.db import connections

from djbus import conf, signals
from djbus.conf import revision
from djbus.db.caller import Caller
from djbus.db.loop import Loop
from djbus.db.session import Session
from djbus.deploy import guard
from djbus.runtime import extension, logs
from djbus.runtime.process import posix
from djbus.runtime.process.job_monitor import JobMonitor
from djbus.runtime.process.shared_state import LONGEST_PAUSE, SharedState, stamp
from djbus.runtime.process.sockets import Channel, Waker
from djbus.runtime.process.spawn import ChildConfig
from djbus.store.fleet.processes import process_name
from djbus.store.hints import Hints
from djbus.tasks.execution import current_job
from djbus.tasks.reporting import job_signals


def prepare(config: ChildConfig) -> None:
    posix.end_with_parent()
    conf.adopt(config.settings)
    revision.adopt(config.revision)
    guard.adopt(config.declared, config.revision)
    for alias, name in config.database_names.items():
        if alias in connections and connections[alias].settings_dict["NAME"] != name:
            connections[alias].close()
            connections[alias].settings_dict["NAME"] = name
    Caller().adopt_schema(config.schema)
    logs.configure(config.verbosity, config.role, config.log_format)
    extension.current().start_child(config.role, config.group)
    name = process_name(os.getpid(), config.nonce)
    job_signals.send_now(name, signals.process_initialized, process=name, role=config.role)
    connections.close_all()
    # Batches of jobs set off full collections, which need not walk all that start-up has built.
    gc.freeze()
    posix.release_free_memory()


class ChildLoop(Loop):
    def __init__(self, config: ChildConfig) -> None:
        self.config = config
        self.name = config.role
        self.process = process_name(os.getpid(), config.nonce)
        self.session = Session(config.role, config.schema, prepares=True)
        self.shared = SharedState(config.shared)
        os.close(config.shared)
        current_job.stop_flags.register(self.shared)
        self.monitor = JobMonitor(config, self.shared)
        for descriptor in (config.channel, config.stacks):
            os.set_inheritable(descriptor, False)
        self.channel = Channel(socket.socket(fileno=config.channel))
        self.waker = Waker()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self.channel, selectors.EVENT_READ)
        self._selector.register(self.waker, selectors.EVENT_READ)

    def on_hints(self, hints: Hints) -> None:
        """Called with the hints that the supervisor has relayed."""

    def on_parent_lost(self) -> None:
        """With no heartbeat, this child's jobs will be given to others, so it must end."""
        os._exit(1)

    def serve(self) -> None:
        if self.config.stderr is not None:
            os.dup2(self.config.stderr, 2)
            os.close(self.config.stderr)
        with self.waker.on_stop_signal(self._drain, until_exit=True):
            posix.hold_stop_signals(held=False)
            posix.give_forks_ordinary_signals()
            self.stepped(failed=False)
            self.monitor.start()
            self.start()
            self.run()
        self.session.close()

    def start(self) -> None:
        """Start threads here. Earlier ones would pass blocked signals on to tasks' programs."""

    def on_database_error(self) -> None:
        self.shared.refused_at = stamp(monotonic())

    def stepped(self, *, failed: bool) -> None:
        self.shared.failing = failed
        if not failed:
            self.shared.stepped_at = stamp(monotonic())

    def pause(self, seconds: float) -> None:
        # The watchdog would take a longer pause for a stall.
        longest = min(self.config.settings.lease / 8, LONGEST_PAUSE)
        for key, _ in self._selector.select(min(seconds, longest)):
            if key.fileobj is self.waker:
                self.waker.clear()
            elif (hints := self.channel.receive()) is None:
                self._selector.unregister(self.channel)
                self.on_parent_lost()
            else:
                self.on_hints(hints)

    def _drain(self, _signal: int) -> None:
        self.shared.stopping = self.shared.draining = True
