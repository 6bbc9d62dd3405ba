"""Standard output and error, whose reader may go before `runbus` does."""

import errno
import io
import os
import stat
import sys
from typing import Any


def flush_each_line() -> None:
    """Python holds 8 KiB back from a file or a pipe, where a job's `print` could wait for days."""
    if isinstance(sys.__stdout__, io.TextIOWrapper) and not sys.__stdout__.closed:
        sys.__stdout__.reconfigure(line_buffering=True)


def ignore_closed_output() -> None:
    """Once a terminal or a pipe has closed, discard what is written to it.

    Otherwise a task's `print` would fail its attempt, and the last flush would spoil the exit
    status. SIGHUP is no warning: it comes after the closing, and not to every process.
    """
    for stream in (sys.__stdout__, sys.__stderr__):
        buffer = getattr(stream, "buffer", None)
        file = getattr(buffer, "raw", buffer)
        is_open = isinstance(file, io.FileIO) and not file.closed
        if file and is_open and not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            _ignore_write_errors(file)


def _ignore_write_errors(file: io.FileIO) -> None:
    def write(data: Any) -> int:
        try:
            return io.FileIO.write(file, data)
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPIPE):
                raise
            return memoryview(data).nbytes

    # The file is patched in place, as log handlers and commands already hold the streams above it.
    vars(file)["write"] = write
