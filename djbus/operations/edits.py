"""Arguments that an operator typed, as a payload that can be stored."""

import json
from typing import Any, NoReturn

from django.utils.translation import gettext as _

from djbus import conf
from djbus.exceptions import PayloadError
from djbus.tasks import codec
from djbus.tasks.tags import REDACTED, revive


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def read_arguments(text: str) -> str:
    """From `{"args": [...], "kwargs": {...}}`. Whether they fit the task is for a worker to say."""
    limit = conf.current().max_payload
    if len(text) > 8 * limit:
        raise PayloadError(_('The text is far longer than DJBUS["MAX_PAYLOAD"].'))
    try:
        given: Any = json.loads(
            text.lstrip("\ufeff"), object_hook=revive, parse_constant=_no_constant
        )
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise PayloadError(_("This cannot be read as JSON: %s.") % error) from None
    except RecursionError:
        raise PayloadError(_("This is nested more than %s levels deep.") % codec.DEEPEST) from None
    if isinstance(given, dict) and set(given) <= {"args", "kwargs"}:
        args, kwargs = given.get("args", []), given.get("kwargs", {})
        if type(args) is list and type(kwargs) is dict and all(type(key) is str for key in kwargs):
            return _stored(args, kwargs, limit)
    raise PayloadError(_('Give an object with "args", a list, and "kwargs", an object.'))


def _stored(args: list[Any], kwargs: dict[str, Any], limit: int) -> str:
    try:
        payload = codec.encode([args, kwargs], True, limit, depth=-2)
    except codec.Refusal as refusal:
        part, *inside = refusal.path[::-1] or [0]
        place = ("kwargs" if part else "args") + codec.subscripts(inside)
        raise PayloadError(f"{place} {refusal.reason}.") from None
    if REDACTED in payload.lower():
        raise PayloadError(
            _(
                "%s stands for a hidden value, and would be saved in its place. "
                "Type the real value, or redrive the job unchanged."
            )
            % REDACTED
        )
    return payload
