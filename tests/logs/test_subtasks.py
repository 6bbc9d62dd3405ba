"""The lines of a job's own threads and asyncio tasks, while another job runs in the process."""

import asyncio
import json
import logging
import threading
from contextvars import Context

import pytest

import djbus
from djbus.tasks.logs import subtasks
from djbus.tasks.logs.recording import current, recorder
from djbus.testing import drain

pytestmark = pytest.mark.django_db
logger = logging.getLogger("shop.orders")
_bodies = []


@djbus.task
def beside_another_job():
    other = Context().run(recorder.begin, current.get().claim)
    try:
        return _bodies.pop()()
    finally:
        Context().run(recorder.end, other)


def run(body):
    _bodies.append(body)
    job = beside_another_job.enqueue()
    drain()
    job.refresh()
    return job.return_value


def on_loop(main):
    def body():
        with asyncio.Runner() as runner:
            runner.get_loop().set_task_factory(subtasks.create_task)
            return runner.run(main())

    return run(body)


def so_far():
    row = current.get().log.row()
    return sorted(line[-1] for line in json.loads(row.lines)[0]) if row else []


def test_threads_that_are_being_joined_show_their_lines_and_a_service_does_not():
    logged, done = threading.Barrier(4), threading.Event()

    def work(text):
        logger.info(text)
        logged.wait()
        done.wait()

    def body():
        threads = [threading.Thread(target=work, args=[text]) for text in "ab"]
        threads.append(threading.Thread(target=lambda: work("service")))
        for thread in threads:
            thread.start()
        logged.wait()
        threads[0].join(0)
        seen = so_far()
        done.set()
        return seen

    assert run(body) == ["a", "b"]


async def directly(part):
    return await asyncio.create_task(part)


async def gathered(part):
    return (await asyncio.gather(part))[0]


async def in_a_group(part):
    async with asyncio.TaskGroup() as group:
        task = group.create_task(part)
    return task.result()


async def waited_for(part):
    [task], _ = await asyncio.wait([asyncio.create_task(part)])
    return task.result()


@pytest.mark.parametrize("wait", [directly, gathered, in_a_group, waited_for])
def test_a_task_that_is_awaited_shows_its_lines_as_it_runs(wait):
    async def part():
        logger.info("part")
        return so_far()

    assert on_loop(lambda: wait(wait(part()))) == ["part"]


def test_a_services_lines_and_those_of_its_own_tasks_are_held_until_the_job_cancels_it():
    async def handle():
        logger.info("request")

    async def serve(answer):
        await gathered(handle())
        answer.set_result(None)
        await asyncio.Event().wait()

    async def main():
        service = asyncio.create_task(serve(answer := asyncio.Future()))
        service.add_done_callback(set().discard)
        await asyncio.wait([answer, service], return_when=asyncio.FIRST_COMPLETED)
        before = so_far()
        service.cancel()
        return before, so_far()

    assert list(on_loop(main)) == [[], ["request"]]
