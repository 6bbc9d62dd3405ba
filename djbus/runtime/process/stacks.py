"""The stacks of a child's threads and coroutines, which it writes to a file for its parent."""

import gc
import json
import os
import re
import signal
import sys
import threading
import traceback
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.shared_state import SharedState
from djbus.tasks.serialization.errors import LONGEST_TRACEBACK, storable

# This signal makes a child write its stacks, even while a task holds the GIL. It can crash the
# child, so it is only for one that is about to be killed.
DUMP_SIGNAL = signal.SIGUSR2
_SLOT_FILE = str(Path(__file__).with_name("job_slot.py"))
_MOST_JOBS = 1000


class Stacks(NamedTuple):
    by_job: dict[int, str]
    all_threads: str


def _frames_by_thread() -> dict[int, list[FrameType]]:
    """Each thread's frames, outermost first.

    Python 3.11 may collect garbage as it makes a frame's object. A finalizer could then let the
    frame's thread run on and free it, or wait for a lock that `_current_frames` holds.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return {
            thread: [one for one, _ in traceback.walk_stack(top)][::-1]
            for thread, top in sys._current_frames().items()
        }
    finally:
        if was_enabled:
            gc.enable()


def _summary(frames: list[FrameType]) -> traceback.StackSummary:
    return traceback.StackSummary.extract((one, one.f_lineno) for one in frames)


def frames_of(
    slot: JobSlot, by_thread: dict[int, list[FrameType]] | None = None
) -> traceback.StackSummary:
    """The frames of the slot's task, outermost first."""
    frames: list[FrameType] = []
    waiter: Any = task.get_coro() if (task := slot.coroutine) else None
    thread = slot.loop_thread if task else slot.thread
    if getattr(waiter, "cr_running", False):
        # A running coroutine awaits nothing, so its frames are those of the event loop's thread.
        waiter = None
    while frame := getattr(waiter, "cr_frame", None) or getattr(waiter, "gi_frame", None):
        frames.append(frame)
        waiter = getattr(waiter, "cr_await", None) or getattr(waiter, "gi_yieldfrom", None)
    frames = frames or (by_thread or _frames_by_thread()).get(thread, [])
    own = [index for index, one in enumerate(frames) if one.f_code.co_filename == _SLOT_FILE]
    return _summary(frames[own[-1] + 1 :] if own else frames)


def as_text(frames: traceback.StackSummary) -> str:
    return storable("".join(frames.format()), LONGEST_TRACEBACK)


def write(descriptor: int, slots: list[JobSlot]) -> None:
    running = [(claim.id, slot) for slot in slots if (claim := slot.claim)][:_MOST_JOBS]
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    by_thread = _frames_by_thread()
    threads = (
        f"Thread {names.get(ident, ident)}:\n{''.join(_summary(frames).format())}"
        for ident, frames in by_thread.items()
    )
    by_job = {job: as_text(frames_of(slot, by_thread)) for job, slot in running}
    os.write(descriptor, json.dumps([by_job, "\n".join(threads)]).encode())


def clear(descriptor: int) -> None:
    os.ftruncate(descriptor, 0)
    os.lseek(descriptor, 0, os.SEEK_SET)


def read(descriptor: int, shared: SharedState) -> Stacks:
    """Parse the JSON of `write`, or else the dump that faulthandler made at the signal."""
    text = os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")
    try:
        (by_job, all_threads), _ = json.JSONDecoder().raw_decode(text)
        return Stacks({int(job): stack for job, stack in by_job.items()}, all_threads)
    except ValueError:
        dumps = re.findall(r"[Tt]hread (0x[0-9a-f]+).*\n((?:  .*\n)*)", text)
    by_thread = {
        int(ident, 16): lines.partition(f'  File "{_SLOT_FILE}"')[0] for ident, lines in dumps
    }
    by_job = {
        job: storable("".join(by_thread[thread].splitlines(True)[::-1]), LONGEST_TRACEBACK)
        for job, thread in zip(shared.running, shared.threads, strict=True)
        if job > 0 and thread in by_thread
    }
    return Stacks(by_job, text)
