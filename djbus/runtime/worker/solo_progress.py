"""The progress of a job in a process of its own, which only the worker that holds it may store."""

import json
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from djbus.runtime.process.spawn import Child
from djbus.tasks.execution.progress import PUBLISH_EVERY, progress


def start_sending(channel: socket.socket) -> None:
    """In the solo process, start a thread that sends the job's progress to the worker."""

    def send(by_job: Mapping[str, object]) -> None:
        for report in by_job.values():
            channel.sendall(f"{json.dumps(report)}\n".encode())

    def keep_sending() -> None:
        with suppress(OSError):
            while True:
                time.sleep(PUBLISH_EVERY)
                if progress.changed:
                    progress.publish(send)

    threading.Thread(target=keep_sending, name="progress", daemon=True).start()


def relay(child: Child, job: str) -> Iterator[None]:
    """In the worker, take in the job's progress, and yield now and then until the child ends.

    The child is polled, since a fork of the task may keep the socket open after it has ended.
    """
    channel, unread = child.channel.socket, b""
    channel.settimeout(PUBLISH_EVERY / 2)
    with suppress(OSError):
        while child.process.poll() is None:
            yield
            with suppress(TimeoutError):
                if not (data := channel.recv(2**16)):
                    break
                *lines, unread = (unread + data).split(b"\n")
                if lines:
                    progress.record(job, *json.loads(lines[-1]))
    progress.forget(job)
