"""Reading a reply through libpq, and letting go of the GIL only to wait for the server.

psycopg lets go of it twice for each statement's result. While other threads run jobs, each time
hands the processor to one of them and back, which costs more than a small statement does.
Where the C library cannot be reached, psycopg's own methods serve.
"""

import ctypes
import select
import sys

from psycopg import pq
from psycopg.pq.abc import PGconn


def _load() -> ctypes.PyDLL | None:
    """A search for a symbol in psycopg's extension goes on into the libpq that it is linked to."""
    try:
        library = ctypes.PyDLL(sys.modules[f"psycopg_{pq.__impl__}.pq"].__file__)
        for function in (library.PQisBusy, library.PQnotifies, library.PQfreemem):
            function.argtypes = [ctypes.c_void_p]
        library.PQnotifies.restype, library.PQfreemem.restype = ctypes.c_void_p, None
        return library if library.PQlibVersion() == pq.version() else None
    except (AttributeError, KeyError, OSError):
        return None


_library = _load()


def is_busy(connection: PGconn) -> bool:
    """Whether `get_result` would have to wait for the server."""
    if _library is None:
        return bool(connection.is_busy())
    return bool(_library.PQisBusy(connection.pgconn_ptr))


def read(connection: PGconn, timeout: float, *, or_write: bool = False) -> bool:
    """Wait for the server and take in what it has sent. False if the time has run out."""
    socket = connection.socket
    # Windows has no poll(), and select() elsewhere fails on a descriptor above 1,023.
    if hasattr(select, "poll"):
        poll = select.poll()
        poll.register(socket, select.POLLIN | select.POLLOUT if or_write else select.POLLIN)
        is_ready = bool(poll.poll(timeout * 1000))
    else:
        is_ready = any(select.select([socket], [socket] if or_write else [], [socket], timeout))
    if is_ready:
        connection.consume_input()
    return is_ready


def drop_notifications(connection: PGconn) -> None:
    if _library is None:
        while connection.notifies():
            continue
        return
    while notification := _library.PQnotifies(connection.pgconn_ptr):
        _library.PQfreemem(notification)
