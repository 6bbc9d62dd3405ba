"""Outcomes that PostgreSQL refuses for what they hold, which must not hold up the others.

Such an outcome is found by trying halves of its batch in transactions that are rolled back. It is
then replaced by the nearest outcome that can be stored.
"""

import functools
import json
import logging
import re
from collections.abc import Iterator, Sequence

import psycopg

from djbus.db import Link
from djbus.db.session import Session
from djbus.exceptions import BusError
from djbus.runtime import admin_mail
from djbus.store import outcomes
from djbus.store.outcomes import Failure, Outcome, OutcomeBatch, Setback, Success
from djbus.tasks.serialization import errors, redaction
from djbus.tasks.serialization.tags import REDACTED

logger = logging.getLogger("djbus")

# The seconds before another try at an outcome for which nothing could be stored.
RETRY = 5.0
# The classes of SQLSTATE for a bad value, a constraint, a limit of size and a trigger's error.
_STATES = ("22", "23", "54", "P0")
_NOT_ASCII = re.compile(r"[^\x01-\x7f]")


def is_refusal(error: Exception) -> bool:
    """A lock, a full disk or an outage is none: it passes, and the same outcome is then stored."""
    if isinstance(error, psycopg.Error) and error.sqlstate:
        return error.sqlstate.startswith(_STATES)
    return isinstance(error, psycopg.DataError | UnicodeError)


def substitutes(
    session: Session, batch: Sequence[Outcome], revision: str
) -> dict[int, Outcome | None]:
    """By job, what to store for each refused outcome. None if nothing at all can be."""
    if not batch or (refusal := _rehearse(session, batch, revision)) is None:
        return {}
    if half := len(batch) // 2:
        first = substitutes(session, batch[:half], revision)
        return first | substitutes(session, batch[half:], revision)
    [outcome] = batch
    # The server's detail is left out, since it may repeat the job's arguments.
    primary = refusal.diag.message_primary if isinstance(refusal, psycopg.Error) else None
    reason = _escaped(primary or str(refusal))
    for candidate in _candidates(outcome, reason):
        if _rehearse(session, [candidate], revision) is None:
            if has_died(outcome, candidate):
                message = "Job %s is dead, as PostgreSQL refused its outcome: %s"
                logger.error(message, outcome.id, reason)
            return {outcome.id: candidate}
    _complain_once(outcome[:2], reason)
    return {outcome.id: None}


def has_died(outcome: Outcome, substitute: Outcome) -> bool:
    return getattr(substitute, "death", None) != getattr(outcome, "death", None)


def settle(link: Link, batch: Sequence[Outcome], revision: str) -> tuple[OutcomeBatch, bool]:
    """`outcomes.settle`, with substitutes. Also gives whether an outcome had to be left out."""
    try:
        return outcomes.settle(link, batch, revision), False
    except Exception as error:
        if not (isinstance(link, Session) and is_refusal(error)):
            raise
        found = substitutes(link, batch, revision)
    storable = [one for outcome in batch if (one := found.get(outcome.id, outcome))]
    return outcomes.settle(link, storable, revision), len(storable) < len(batch)


def _rehearse(session: Session, batch: Sequence[Outcome], revision: str) -> Exception | None:
    try:
        session.rehearse(*OutcomeBatch(batch, revision).calls())
    except Exception as error:
        if is_refusal(error):
            return error
        raise
    return None


def _candidates(outcome: Outcome, reason: str) -> Iterator[Outcome]:
    """First the same outcome in ASCII, which any database can hold; then a death that keeps it."""
    if isinstance(outcome, Success):
        yield outcome._replace(result=outcome.result and _escaped(outcome.result))
        ending, kept = "ran to its end", f"It returned: {_without_secrets(outcome.result)}"
    elif outcome.failure:
        failure = Failure(*map(_escaped, outcome.failure))
        yield outcome._replace(failure=failure)
        ending, kept = "failed", failure.traceback
    else:
        ending, kept = f"was {outcome.kind}", ""
    if isinstance(outcome, Setback) and outcome.kind in ("unstarted", "crashed", "unknown_task"):
        return
    message = f"The task {ending}, but PostgreSQL refused to store that: {reason}"
    death = errors.describe(BusError(message))
    for failure in (death._replace(traceback=f"{kept}\n\n{death.traceback}"), death):
        span = outcome.started, outcome.finished
        yield Setback(outcome.id, outcome.claim, "dead", 0, *span, failure, "unstorable_result")


def _escaped(text: str) -> str:
    """JSON's escapes leave the meaning of a result as it was."""
    return _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)


def _without_secrets(result: str | None) -> str:
    def hide(pairs: list[tuple[str, object]]) -> dict[str, object]:
        return {key: REDACTED if redaction.is_secret(key) else value for key, value in pairs}

    return json.dumps(json.loads(result or "null", object_pairs_hook=hide))


@functools.lru_cache(maxsize=4096)
def _complain_once(claim: tuple[int, int], reason: str) -> None:
    message = "Job %s stays running until PostgreSQL stops refusing its outcome: %s"
    logger.error(message, claim[0], reason, extra=admin_mail.WANTED)
