"""Where a child's threads and coroutines are. It writes that to a file that its parent reads."""

import faulthandler
import json
import os
import re
import sys
import threading
import traceback
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from djbus.runtime.process import posix
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.shared_state import SharedState
from djbus.tasks.serialization.errors import LONGEST_TRACEBACK, storable

_SEATS = str(Path(__file__).with_name("job_slot.py"))
_MOST_JOBS = 1000


class Stacks(NamedTuple):
    by_job: dict[int, str]
    # Of every thread.
    everything: str


def frames_of(seat: JobSlot) -> traceback.StackSummary:
    """Those of its task, outermost first."""
    frames: list[FrameType] = []
    waiter: Any = task.get_coro() if (task := seat.coroutine) else None
    thread = seat.loop_thread if task else seat.thread
    if getattr(waiter, "cr_running", False):
        # It awaits nothing: it is what its event loop is busy with.
        waiter = None
    while frame := getattr(waiter, "cr_frame", None) or getattr(waiter, "gi_frame", None):
        frames.append(frame)
        waiter = getattr(waiter, "cr_await", None) or getattr(waiter, "gi_yieldfrom", None)
    if not frames and (top := sys._current_frames().get(thread)):
        frames = [one for one, _ in traceback.walk_stack(top)][::-1]
    own = [index for index, one in enumerate(frames) if one.f_code.co_filename == _SEATS]
    frames = frames[own[-1] + 1 :] if own else frames
    return traceback.StackSummary.extract((one, one.f_lineno) for one in frames)


def as_text(frames: traceback.StackSummary) -> str:
    return storable("".join(frames.format()), LONGEST_TRACEBACK)


def write_on_signal(descriptor: int) -> None:
    if posix.DUMP is not None and hasattr(faulthandler, "register"):
        faulthandler.register(posix.DUMP, descriptor, all_threads=True)


def write(descriptor: int, seats: list[JobSlot]) -> None:
    running = [(claim.id, seat) for seat in seats if (claim := seat.claim)][:_MOST_JOBS]
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    threads = (
        f"Thread {names.get(ident, ident)}:\n{''.join(traceback.format_stack(frame))}"
        for ident, frame in sys._current_frames().items()
    )
    by_job = {job: as_text(frames_of(seat)) for job, seat in running}
    os.write(descriptor, json.dumps([by_job, "\n".join(threads)]).encode())


def clear(descriptor: int) -> None:
    os.ftruncate(descriptor, 0)
    os.lseek(descriptor, 0, os.SEEK_SET)


def read(descriptor: int, board: SharedState) -> Stacks:
    """What `write` wrote, or else what faulthandler did."""
    size = os.lseek(descriptor, 0, os.SEEK_END)
    os.lseek(descriptor, 0, os.SEEK_SET)
    text = os.read(descriptor, size).decode(errors="replace")
    try:
        (by_job, everything), _ = json.JSONDecoder().raw_decode(text)
        return Stacks({int(job): stack for job, stack in by_job.items()}, everything)
    except ValueError:
        dumps = re.findall(r"[Tt]hread (0x[0-9a-f]+).*\n((?:  .*\n)*)", text)
    by_thread = {int(ident, 16): lines.partition(f'  File "{_SEATS}"')[0] for ident, lines in dumps}
    by_job = {
        job: storable("".join(by_thread[thread].splitlines(True)[::-1]), LONGEST_TRACEBACK)
        for job, thread in zip(board.running, board.threads, strict=True)
        if job > 0 and thread in by_thread
    }
    return Stacks(by_job, text)
