"""A throw-away PgBouncer in transaction mode, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from scripts.devdb import account, folders
from scripts.devdb.errors import ServerError
from scripts.devdb.ports import HOST, free_port

MISSING = "NO PGBOUNCER: the tests of poolers need pgbouncer on PATH or in /usr/sbin."
_CONFIGURATION = """\
[databases]
{NAME} = host='{HOST}' port={port} user='{USER}' {password}
[pgbouncer]
listen_addr = {address}
listen_port = {listen_port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
max_client_conn = 1000
log_connections = 0
log_disconnections = 0
default_pool_size = {size}
"""
_PATIENCE = 30


def find() -> str | None:
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def before(database: dict[str, Any], size: int) -> Iterator[dict[str, Any]]:
    """Takes an entry of `DATABASES`, and gives one that goes through a pool of that size."""
    if (program := find()) is None:
        raise ServerError(MISSING)
    with ExitStack() as stack:
        folder, port = folders.temporary_folder("djbus-pgbouncer-"), free_port()
        stack.callback(shutil.rmtree, folder)
        configuration, users, secret = folder / "ini", folder / "users", os.urandom(16).hex()
        password = (database["PASSWORD"] or "").replace("'", "''")
        texts = {
            users: f'"pooled" "{secret}"\n',
            configuration: _CONFIGURATION.format(
                **database,
                port=database["PORT"] or 5432,
                password=password and f"password='{password}'",
                address=HOST,
                listen_port=port,
                users=users,
                size=size,
            ),
        }
        for path, text in texts.items():
            path.touch(0o600)
            path.write_text(text)
            account.hand_over(path)
        process = subprocess.Popen([program, configuration], **account.process_options())
        stack.callback(process.wait)
        stack.callback(process.kill)
        give_up_at = time.monotonic() + _PATIENCE
        while not _is_listening(port):
            if process.poll() is not None or time.monotonic() > give_up_at:
                raise ServerError("PgBouncer did not start; its log is on stderr.")
            time.sleep(0.02)
        yield {
            **database,
            "HOST": HOST,
            "PORT": port,
            "USER": "pooled",
            "PASSWORD": secret,
            "OPTIONS": {},
            "DISABLE_SERVER_SIDE_CURSORS": True,
        }


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0
