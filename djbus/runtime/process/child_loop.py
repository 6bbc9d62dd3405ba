"""The inside of a child: taking its orders, and the loop that listens to its parent."""

import gc
import os
import selectors
import socket
from abc import abstractmethod
from time import monotonic

from django.db import connections

from djbus import conf, signals
from djbus.db.caller import Caller
from djbus.db.loop import Loop
from djbus.db.session import Session
from djbus.deploy import guard
from djbus.runtime import logs
from djbus.runtime.process import posix, watchdog
from djbus.runtime.process.channel import Channel
from djbus.runtime.process.job_monitor import JobMonitor
from djbus.runtime.process.shared_state import SharedState, stamp
from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.process.waker import Waker
from djbus.store.hints import Hints
from djbus.store.processes import process_name
from djbus.tasks import registry
from djbus.tasks.execution import current_job
from djbus.tasks.reporting import job_signals


def prepare(orders: ChildConfig) -> None:
    posix.end_with_parent()
    conf.adopt(orders.settings)
    guard.adopt(orders.declared, orders.revision)
    for alias, name in orders.database_names.items():
        if alias in connections and connections[alias].settings_dict["NAME"] != name:
            connections[alias].close()
            connections[alias].settings_dict["NAME"] = name
    Caller().adopt_schema(orders.schema)
    logs.configure(orders.verbosity, orders.role, orders.log_format)
    registry.discover()
    name = process_name(os.getpid(), orders.nonce)
    job_signals.send_now(name, signals.process_initialized, process=name, role=orders.role)
    connections.close_all()
    # Batches of jobs set off full collections, which need not walk all that start-up has built.
    gc.freeze()


class ChildLoop(Loop):
    def __init__(self, orders: ChildConfig) -> None:
        self.orders = orders
        self.name = orders.role
        self.process = process_name(os.getpid(), orders.nonce)
        self.session = Session(orders.role, orders.schema)
        self.board = SharedState(orders.board)
        os.close(orders.board)
        current_job.word.append(self.board)
        self.warden = JobMonitor(orders, self.board)
        for descriptor in (orders.channel, orders.stacks):
            os.set_inheritable(descriptor, False)
        self.channel = Channel(socket.socket(fileno=orders.channel))
        self.bell = Waker()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self.channel, selectors.EVENT_READ)
        self._selector.register(self.bell, selectors.EVENT_READ)

    @abstractmethod
    def hear(self, hints: Hints) -> None: ...

    def serve(self) -> None:
        with self.bell.on_stop_signal(self._drain):
            posix.hold_stop_signals(held=False)
            posix.give_forks_ordinary_signals()
            self.stepped(failed=False)
            self.warden.start()
            self.start()
            self.run()
            # What remains is the interpreter's exit, which a late signal should not cut short.
            posix.hold_stop_signals(held=True)
        self.session.close()

    def start(self) -> None:
        """Called once signals are let through: threads inherit the mask, and pass it on."""

    def stepped(self, *, failed: bool) -> None:
        self.board.failing = failed
        if not failed:
            self.board.progress = stamp(monotonic())

    def pause(self, seconds: float) -> None:
        longest = watchdog.longest_pause(self.orders.settings.lease)
        for key, _ in self._selector.select(min(seconds, longest)):
            if key.fileobj is self.bell:
                self.bell.silence()
            elif (hints := self.channel.receive()) is None:
                # Nobody beats for this process any more, so its jobs will be given to others.
                os._exit(1)
            else:
                self.hear(hints)

    def _drain(self) -> None:
        self.board.stopping = self.board.draining = True
