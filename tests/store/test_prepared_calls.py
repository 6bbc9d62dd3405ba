"""A worker's session has the server keep its calls, and does without if it cannot."""

from contextlib import closing

import pytest
from psycopg import errors

from djbus.db import Call
from djbus.db.caller import Caller
from djbus.db.session import Session

PREPARED = "SELECT generic_plans + custom_plans FROM pg_prepared_statements ORDER BY 1"


@pytest.fixture
def session(transactional_db):
    with closing(Session("worker", Caller().schema(), prepares=True)) as session:
        yield session


def kind(name):
    return Call("key_kind", [name])


def test_each_shape_of_call_is_prepared_once_and_its_text_stays_text(session):
    assert session.run(kind("100%s'); --:x"), kind("rate:api")) == [[("100%s'); --",)], [("rate",)]]
    assert session.run(kind(None), Call("paused_queues")) == [[(None,)], [([],)]]

    assert session.execute(PREPARED) == [[(1,), (3,)]]


def test_a_call_that_an_error_kept_from_being_prepared_works_afterwards(session):
    with pytest.raises(errors.InvalidTextRepresentation):
        session.run(Call("current_claims", ["{x}"]), kind("rate:api"))

    assert session.run(kind("rate:api")) == [[("rate",)]]
    assert session.execute(PREPARED) == [[(1,)]]


def test_a_proxy_that_loses_prepared_statements_fails_no_call(session):
    session.run(kind("rate:api"))
    session.execute("DEALLOCATE ALL")

    assert session.run(kind("order:a")) == [[("order",)]]
    assert session.execute(PREPARED) == [[]]
