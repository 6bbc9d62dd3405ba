"""Runs the tests on one side, in shards that each have a Redis and a worker of their own."""

import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from benchmarks import redis_server
from benchmarks.workers import ROOT
from scripts.devdb import PrivateServer

FILES = ["t/integration/test_tasks.py", "t/integration/test_canvas.py"]
FINISHED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)

# A side gives the environment of a shard, from the shard's number.
Side = Callable[[int], dict[str, str]]


@contextmanager
def on_redis() -> Iterator[Side]:
    yield lambda shard: {}


@contextmanager
def on_djbus(results: str) -> Iterator[Side]:
    with PrivateServer() as server, psycopg.connect(server.url, autocommit=True) as database:

        def environment(shard: int) -> dict[str, str]:
            database.execute(f"CREATE DATABASE shard{shard}")
            return {
                "SUITE_RESULTS": results,
                "PYTEST_PLUGINS": f"{__package__}.djbus_plugin",
                "DJANGO_SETTINGS_MODULE": f"{__package__}.settings",
                "SUITE_DATABASE": urlsplit(server.url)._replace(path=f"/shard{shard}").geturl(),
            }

        yield environment


def run(
    side: AbstractContextManager[Side], tests: Path, outcomes: Path, options: Namespace
) -> None:
    """Write the outcomes to that file, and the output of each shard beside it."""
    partial = outcomes.with_suffix(".partial")
    partial.write_text("")
    command = [sys.executable, "-m", "pytest", *FILES, "-v", "--tb=short", "-k", options.k]
    command += ["-p", "pytest_timeout", f"--timeout={options.timeout}"]
    command += ["-p", "celery.contrib.pytest"]
    command += ["-p", f"{__package__}.plugin", "-p", "no:cacheprovider"]
    # Celery lets its variables outrank every setting, so the caller's must not get through.
    inherited = {name: v for name, v in os.environ.items() if not name.startswith("CELERY_")}
    paths = filter(None, [str(ROOT), str(tests), os.environ.get("PYTHONPATH")])
    inherited |= {"PYTHONPATH": os.pathsep.join(paths), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    shards = []
    with side as environment_of, ExitStack() as stack:
        for shard in range(options.shards):
            # The tests' tasks leave their traces in Redis, whichever side runs them.
            url = stack.enter_context(redis_server.running())
            environment = inherited | environment_of(shard)
            environment |= {
                "TEST_BROKER": url,
                "TEST_BACKEND": url,
                "REDIS_HOST": str(urlsplit(url).hostname),
                "REDIS_PORT": str(urlsplit(url).port),
                "SUITE_SHARD": f"{shard}/{options.shards}",
                "SUITE_OUTCOMES": str(partial),
            }
            log = stack.enter_context(outcomes.with_suffix(f".{shard}.log").open("w"))
            process = subprocess.Popen(command, cwd=tests, env=environment, stdout=log, stderr=log)
            shards.append(stack.enter_context(process))
    if failed := [shard for shard, one in enumerate(shards) if one.returncode not in FINISHED]:
        sys.exit(f"The tests broke off. See {outcomes.with_suffix(f'.{failed[0]}.log')}")
    partial.replace(outcomes)
