"""No job can tell what an earlier one did."""

import asyncio

import django
import pytest

from djbus.tasks.serialization.errors import release_locals
from tests.project import untidy
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import default_database, query
from tests.support.jobs import dead, returned
from tests.support.waiting import wait_for

STARTUP = """
import gc, sentry_sdk
from sentry_sdk.integrations.threading import ThreadingIntegration

gc.disable()
sentry_sdk.init(dsn="", default_integrations=False, integrations=[ThreadingIntegration()])
sentry_sdk.set_tag("site", "shop")
"""
MAIL = {
    "ADMINS": ["admin@example.com"] if django.VERSION >= (6,) else [("A", "admin@example.com")],
    "EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend",
}
SLEEPING = """
    SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'
"""


def check_nothing_is_left(litter, look):
    first = returned(look.enqueue())
    assert (first["sentry"], first["loop"]) == ({"site": "shop"}, False)
    returned(litter.enqueue())
    assert returned(look.enqueue()) == first


@pytest.mark.parametrize("options", [{}, {"pool": {"min_size": 1, "max_size": 1}}], ids=str)
def test_thread_is_as_new_for_each_job(runbus, options):
    databases = {"default": default_database(OPTIONS=options)}
    host = runbus(WORKERS_ONLY, "--threads", 1, DATABASES=databases, startup=STARTUP, **MAIL)

    check_nothing_is_left(untidy.litter, untidy.look)
    assert [returned(untidy.cache_identity.enqueue()) for _ in range(2)] == [1, 2]

    for query_first in (True, False):
        before, after, children = returned(untidy.fork.enqueue(query_first))
        assert before in (after, None)
        assert after not in children

    dead(untidy.fail.enqueue())
    assert returned(untidy.count_ballast.enqueue()) == 0

    if int(query("SHOW server_version_num")[0][0]) >= 140000:
        untidy.query_slowly.enqueue()
        wait_for(lambda: query(SLEEPING))
        host.kill()
        wait_for(lambda: not query(SLEEPING))


def test_coroutines_leave_nothing_for_each_other(runbus):
    group = {"WORKERS": {"main": {"threads": 1, "coroutines": 4}}}
    runbus(WORKERS_ONLY, DJBUS=group, startup=STARTUP, **MAIL)

    check_nothing_is_left(untidy.litter_async, untidy.look_async)
    check_nothing_is_left(untidy.litter, untidy.look)

    dead(untidy.fail_async.enqueue())
    dead(untidy.fail.enqueue())
    assert returned(untidy.count_ballast.enqueue()) == 0


def test_freeing_locals_leaves_a_suspended_coroutine_running():
    async def shared(failed):
        try:
            raise ValueError
        except ValueError as error:
            failed.set_result(error)
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return "alive"

    async def job():
        task = asyncio.create_task(shared(failed := asyncio.Future()))
        release_locals(await failed)
        return await task

    assert asyncio.run(job()) == "alive"
