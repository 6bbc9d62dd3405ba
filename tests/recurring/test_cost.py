"""Counted in pages touched, so that no clock is involved."""

import pytest

import djbus
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.recurring.ticking import Ticker
from djbus.runtime import manifest
from tests.project.tasks import noop
from tests.recurring.hosts import Code
from tests.store.test_cost import Meter
from tests.support.databases import query

COPY = """
    INSERT INTO djbus_recurringtask (
        key, definition, cursor, due_at, ahead, disabled_by, failures, error
    )
    SELECT key || n, definition, cursor, due_at, ahead, '', 0, ''
    FROM djbus_recurringtask, generate_series(1, 10000) n WHERE digest IS NULL
"""


@pytest.mark.django_db(transaction=True)
def test_ten_thousand_entries_cost_an_idle_scheduler_a_few_pages():
    code = Code(**{f"declared:{n}": {"schedule": "every 1d"} for n in range(20)})
    djbus.schedule("made", djbus.job(noop), "every 1d")
    code.fire()
    session = Session("test", Caller().schema())

    def pages():
        return [
            Meter(session).pages(one) for one in (Ticker(code.declared).step, manifest.reconcile)
        ]

    try:
        few = pages()
        query(COPY)
        unanalysed = pages()
        query("ANALYZE djbus_recurringtask")
        analysed = pages()
    finally:
        session.close()

    for many in (unanalysed, analysed):
        assert many[0] <= few[0] + 10
        assert many[1] <= few[1] + 60
