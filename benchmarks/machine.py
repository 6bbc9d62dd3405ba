"""The hardware and the versions that a run's figures belong to."""

import platform
import subprocess
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
import psycopg

from benchmarks import contenders, redis_server
from benchmarks.report import Table
from benchmarks.workers import ROOT

SHOWN_SETTINGS = ["fsync", "synchronous_commit", "autovacuum", "shared_buffers", "max_wal_size"]


def describe(server_url: str, names: Sequence[str]) -> Table:
    with psycopg.connect(server_url) as server:
        version, *values = (
            server.execute("SELECT current_setting(%s)", [name]).fetchall()[0][0]
            for name in ["server_version", *SHOWN_SETTINGS]
        )
    settings = ", ".join(map("{} {}".format, SHOWN_SETTINGS, values))
    rows = [
        ["processor", f"{_processor()}, {psutil.cpu_count()} logical cores"],
        ["memory", f"{psutil.virtual_memory().total / 2**30:.0f} GiB"],
        ["system", f"{platform.system()} {platform.release()} {platform.machine()}"],
        ["PostgreSQL", f"{version}; {settings}"],
        ["Python", f"{platform.python_version()}; {_versions(['Django', 'psycopg'])}"],
    ]
    for name in names:
        packages = contenders.load(name).packages
        rows.append([name, _versions(packages) if packages else _revision()])
    if "celery" in names:
        rows.append(["Redis", redis_server.version()])
    return Table("Machine", ["part", "in this run"], rows)


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _versions(packages: Sequence[str]) -> str:
    return ", ".join(f"{package} {metadata.version(package)}" for package in packages)


def _revision() -> str:
    try:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.check_output(command, cwd=ROOT, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "this source tree"


def sessions(database: psycopg.Connection[Any]) -> list[psutil.Process]:
    """The server's processes for the other clients of this database."""
    others = """
        SELECT pid FROM pg_stat_activity WHERE datname = current_database()
            AND backend_type = 'client backend' AND pid <> pg_backend_pid()
    """
    return [psutil.Process(pid) for (pid,) in database.execute(others)]


def processor_time(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)
