"""Tasks that log and print."""

import asyncio
import logging
import os
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from asgiref.sync import sync_to_async

import djbus
from djbus.models import Job

logger = logging.getLogger(__name__)
_pool = ThreadPoolExecutor(1)
_requests = queue.SimpleQueue()
_services = {}


def _await_file(path):
    while not Path(path).exists():
        time.sleep(0.02)


@djbus.task
def say(text, password=None):
    logger.info("%s", text)
    print(text)


@djbus.task(keep=0, backoff=0)
def say_unkept(fails_once=False):
    if djbus.current_job().attempt == 1:
        logger.info("unkept")
        if fails_once:
            raise ValueError


@djbus.task(atomic=True, max_attempts=2, backoff=0)
def fail_atomically():
    logger.info("attempt %s", djbus.current_job().attempt)
    Job.objects.extra(where=["1 / 0 = 1"]).count()


@djbus.task(chunk=djbus.Chunk(3))
def say_all(items):
    logger.info("got %s items", len(items))


@djbus.task
def say_until(gate):
    logger.info("before")
    logger.warning("warned")
    _await_file(gate)
    print("after")


@djbus.task
def crash_at(gate):
    logger.info("last words")
    _await_file(gate)
    Path(gate).unlink()
    os._exit(1)


def _serve():
    while True:
        name, done = _requests.get()
        logger.info("%s service", name)
        done.set()


def _meet(place, name):
    """Waits for the other job."""
    Path(place, name).touch()
    for other in "ab":
        _await_file(Path(place, f"{name[:-1]}{other}"))


@djbus.task
def use_threads(place, name):
    _meet(place, f"start-{name}")
    sys.stdout.write(f"{name} ")
    own = threading.Thread(target=logger.info, args=("%s thread", name))
    own.start()
    own.join()
    _pool.submit(logger.info, "%s pool", name).result()
    service = threading.Thread(target=_serve, daemon=True)
    if _services.setdefault("thread", service) is service:
        service.start()
    _requests.put((name, done := threading.Event()))
    done.wait()
    _meet(place, f"end-{name}")
    print("print")


async def _serve_on_loop(requests):
    while True:
        logger.info("%s service", await requests.get())
        requests.task_done()


@djbus.task
async def use_coroutines(place, name):
    async def part(number):
        await asyncio.sleep(0)
        logger.info("%s part %s", name, number)

    await asyncio.to_thread(_meet, place, f"astart-{name}")
    logger.info("%s main", name)
    await asyncio.gather(part(1), part(2))
    await sync_to_async(logger.info)("%s sync", name)
    await asyncio.get_running_loop().run_in_executor(None, print, name, "executor")
    if "requests" not in _services:
        _services["requests"] = asyncio.Queue()
        _services["task"] = asyncio.create_task(_serve_on_loop(_services["requests"]))
    _services["requests"].put_nowait(name)
    await _services["requests"].join()
    await asyncio.to_thread(_meet, place, f"aend-{name}")
