"""One call of a tool, for MCP and for the JSON API alike. It needs no SDK."""

import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django.db import DatabaseError, InterfaceError

from djbus.conf import language, values
from djbus.exceptions import BusError, InvalidOption
from djbus.insight.base import privacy
from djbus.insight.base.shapes import Shape, plain
from djbus.insight.base.snapshot import reading

logger = logging.getLogger("djbus")

Tool = Callable[..., Shape]

LONGEST_STATEMENT = "30s"
# An assistant may fire off dozens of calls, and the workers need the connections.
MOST_AT_ONCE = 4
_ON_PAYLOADS = ("arg", "about", "message")


class DatabaseFailed(BusError):
    """It stands for an error of the database, whose own text can quote a row."""


def parameters(tool: Tool) -> dict[str, inspect.Parameter]:
    """The parameters that a caller may give, which are all but the snapshot."""
    return dict(list(inspect.signature(tool).parameters.items())[1:])


def refuse_unknown(owner: str, given: Iterable[str], known: list[str]) -> None:
    """A misspelt filter that was dropped in silence would match every job."""
    if unknown := [one for one in given if one not in known]:
        hint = values.suggestion(unknown[0], known) if known else "It takes none."
        raise InvalidOption(f"{owner} has no argument {values.brief(unknown[0])}. {hint}")


def answer(tool: Tool, arguments: Mapping[str, Any], *, withheld: str | None) -> Shape:
    """`withheld` says why this server sends no payloads, and is None if it may send them."""
    with privacy.reader(sees_payloads=withheld is None):
        if withheld and (searches := [one for one in _ON_PAYLOADS if arguments.get(one)]):
            raise InvalidOption(f"{searches[0]!r} searches payloads, but {withheld}.")
        if arguments.get("include_payloads") and withheld:
            found = _read(tool, {**arguments, "include_payloads": False})
            return {**found, "note": f"Payloads are withheld: {withheld}."}
        return _read(tool, arguments)


def _read(tool: Tool, arguments: Mapping[str, Any]) -> Shape:
    try:
        with language.english(), reading() as snapshot:
            snapshot.rows("SELECT set_config('statement_timeout', %s, true)", [LONGEST_STATEMENT])
            found: Shape = plain(tool(snapshot, **arguments))
            return found
    except BusError:
        raise
    except (DatabaseError, InterfaceError) as error:
        logger.warning("The tool %s failed: %s", tool.__name__, error)
        kind = type(error.__cause__ or error).__name__
        raise DatabaseFailed(
            f"The database failed ({kind}). Try `manage.py bus doctor`."
        ) from error
