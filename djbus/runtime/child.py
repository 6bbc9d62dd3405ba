"""The inside of a child: taking its orders, and the loop that listens to its parent."""

import ctypes
import gc
import os
import selectors
import signal
import socket
import sys
from abc import abstractmethod

from django.db import connections

from djbus import conf
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.deploy import guard
from djbus.runtime import logs
from djbus.runtime.bell import STOP_SIGNALS, Bell
from djbus.runtime.board import Board
from djbus.runtime.channel import Channel
from djbus.runtime.launch import Orders
from djbus.runtime.loop import Loop
from djbus.store.hints import Hints
from djbus.store.processes import process_name
from djbus.tasks import registry

_PR_SET_PDEATHSIG = 1


def prepare(orders: Orders) -> None:
    if sys.platform == "linux":
        # The kernel ends the child even while a task holds the GIL. Elsewhere the channel does.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    conf.adopt(orders.settings)
    guard.adopt(orders.declared, orders.revision)
    for alias, name in orders.database_names.items():
        if alias in connections and connections[alias].settings_dict["NAME"] != name:
            connections[alias].close()
            connections[alias].settings_dict["NAME"] = name
    Caller().adopt_schema(orders.schema)
    logs.configure(orders.verbosity, orders.role)
    registry.discover()
    connections.close_all()
    # Batches of jobs set off full collections, which need not walk all that start-up has built.
    gc.freeze()


def _give_forks_ordinary_signals() -> None:
    """With the inherited handlers, terminating a task's fork would drain its worker instead."""

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def reset() -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        unblock()

    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS),
        after_in_parent=unblock,
        after_in_child=reset,
    )


class ChildLoop(Loop):
    def __init__(self, orders: Orders) -> None:
        self.orders = orders
        self.name = orders.role
        self.process = process_name(os.getpid(), orders.nonce)
        self.session = Session(orders.role, orders.schema)
        self.board = Board(orders.board)
        os.close(orders.board)
        os.set_inheritable(orders.channel, False)
        self.channel = Channel(socket.socket(fileno=orders.channel))
        self.bell = Bell()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self.channel, selectors.EVENT_READ)
        self._selector.register(self.bell, selectors.EVENT_READ)

    @abstractmethod
    def hear(self, hints: Hints) -> None: ...

    def serve(self) -> None:
        with self.bell.on_stop_signal(self._drain):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            _give_forks_ordinary_signals()
            self.start()
            self.run()
            # What remains is the interpreter's exit, which a late signal should not cut short.
            signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        self.session.close()

    def start(self) -> None:
        """Called once signals are let through: threads inherit the mask, and pass it on."""

    def pause(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            if key.fileobj is self.bell:
                self.bell.silence()
            elif (hints := self.channel.receive()) is None:
                # Nobody beats for this process any more, so its jobs will be given to others.
                os._exit(1)
            else:
                self.hear(hints)

    def _drain(self) -> None:
        self.board.draining = True
