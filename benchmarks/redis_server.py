"""A throw-away Redis on loopback, as Celery's broker."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.workers import Workers
from scripts.devdb import conda
from scripts.devdb.ports import HOST, free_port


def binary() -> str:
    """The machine's redis-server, or else conda-forge's."""
    return shutil.which("redis-server") or str(
        conda.install("redis", "redis-server>=7") / "redis-server"
    )


def version() -> str:
    banner = subprocess.check_output([binary(), "--version"], text=True)
    return banner.partition("v=")[2].split()[0] + ", nothing written to disk"


@contextmanager
def running() -> Iterator[str]:
    """Yield the URL of a new, empty server."""
    port = free_port()
    command = [binary(), "--bind", HOST, "--port", str(port), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        Workers([[*command, "--dir", folder, "--loglevel", "warning"]]) as server,
    ):
        server.await_port(port, "Redis")
        yield f"redis://{HOST}:{port}/0"
