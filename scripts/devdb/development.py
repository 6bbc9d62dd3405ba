"""The clone's own server, which keeps its data from run to run."""

import fcntl
import functools
import os
import subprocess
import sys
from typing import IO

import psycopg

from scripts.devdb import folders
from scripts.devdb.binaries import find_binaries
from scripts.devdb.cluster import Cluster
from scripts.devdb.errors import ServerError

DATABASE = "djbus"


def database_url() -> str:
    """`DJBUS_DATABASE_URL` if it is set, else the development server, started if need be."""
    if not os.environ.get("DJBUS_DATABASE_URL"):
        os.environ["DJBUS_DATABASE_URL"] = start()
    return os.environ["DJBUS_DATABASE_URL"]


def start() -> str:
    binaries = find_binaries()
    # One major version cannot read the data of another.
    name = f"postgres-{binaries.major}"
    with folders.locked(name):
        _register_as_user(name)
        cluster = Cluster(folders.kept_folder(name))
        if url := running_url(cluster):
            return url
        if not cluster.exists:
            cluster.create(binaries.folder)
        # The shell detaches the keeper, which closes its output once the server is up.
        keeper = [sys.executable, "-m", "scripts.devdb.keeper", name, str(binaries.folder)]
        said = subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *keeper],
            cwd=folders.CLONE,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ).stdout
        if url := running_url(cluster):
            return url
    raise ServerError(f"The development server did not start.\n{said}")


def stop(*, delete_data: bool = False) -> int:
    """Stop the clone's servers, one for each major version, and count those that were running."""
    stopped = 0
    for folder in folders.STATE.glob("postgres-*[0-9]"):
        with folders.locked(folder.name):
            cluster = Cluster(folder.resolve())
            if running_url(cluster):
                cluster.stop("fast")
                stopped += 1
            if delete_data:
                folders.remove_kept_folder(folder.name)
    return stopped


def running_url(cluster: Cluster) -> str | None:
    if (postmaster := cluster.postmaster()) is None:
        return None
    url = cluster.url(postmaster.port, DATABASE)
    # After a reboot the id in the file may be another process's, so only an answer counts.
    try:
        psycopg.connect(url, connect_timeout=30).close()
    except psycopg.OperationalError:
        return None
    return url


def users_file(name: str) -> IO[str]:
    """Each process that was given the URL holds a shared lock on this file until it ends."""
    return (folders.STATE / f"{name}.users").open("w")


@functools.cache
def _register_as_user(name: str) -> int:
    with users_file(name) as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        return os.dup(file.fileno())
