"""Rebuilding and dropping indexes while workers go on.

It keeps no session state, so it works through a pooler in transaction mode.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.exceptions import WrongState

# A build waits for every older snapshot, so the transaction with the lock must hold none.
_TAKE_TURN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout');
    SELECT pg_try_advisory_xact_lock(hashtext('djbus reindex'), 0)
"""


@contextmanager
def turn() -> Iterator[bool]:
    """True for one caller at a time, among all hosts. A caller that dies loses its turn."""
    if Caller().in_transaction:
        raise WrongState("Indexes cannot be rebuilt inside a transaction, or by an atomic job.")
    with closing(Session("reindex", "")) as session:
        [*_, [(is_mine,)]] = session.execute(_TAKE_TURN)
        yield is_mine
        # Closing frees the lock too, but so late that this caller's next turn could be refused.
        session.execute("ROLLBACK")


def execute(statement: str) -> None:
    """Run it on Django's connection, which is the one that a timeout or a cancel interrupts."""
    with Caller().connection.cursor() as cursor:
        cursor.execute(statement)
