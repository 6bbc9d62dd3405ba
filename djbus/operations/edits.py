"""Arguments that an operator typed, as a payload that can be stored."""

import json
from typing import Any, NoReturn

from djbus import compat, conf
from djbus.conf.language import gettext as _
from djbus.events import encoding
from djbus.exceptions import BusError, PayloadError
from djbus.models import DeadJob
from djbus.tasks.commands import run_command
from djbus.tasks.entries.stored_call import StoredCall
from djbus.tasks.serialization import codec
from djbus.tasks.serialization.tags import REDACTED, revive


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def read_arguments(text: str) -> str:
    """Read `{"args": [...], "kwargs": {...}}`. Only a worker can tell if they fit the task."""
    given = _parse(text)
    if isinstance(given, dict) and set(given) <= {"args", "kwargs"}:
        args, kwargs = given.get("args", []), given.get("kwargs", {})
        if type(args) is list and type(kwargs) is dict and all(type(key) is str for key in kwargs):
            return _stored(args, kwargs, conf.current().max_payload)
    raise PayloadError(_('Give an object with "args", a list, and "kwargs", an object.'))


def read_payload(text: str) -> object:
    """The payload of an event, from the JSON that the operator typed."""
    payload = _parse(text)
    _refuse_marker(encoding.pack("it", "payload", payload))
    return payload


def _parse(text: str) -> Any:
    if len(text) > 8 * conf.current().max_payload:
        raise PayloadError(_('The text is far longer than DJBUS["MAX_PAYLOAD"].'))
    try:
        return json.loads(text.lstrip("\ufeff"), object_hook=revive, parse_constant=_no_constant)
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise PayloadError(_("This cannot be read as JSON: %s.") % error) from None
    except RecursionError:
        raise PayloadError(_("This is nested more than %s levels deep.") % codec.DEEPEST) from None


def with_keys(job: int, payload: str) -> dict[str, object]:
    """The edit for a redrive. A job with limits gets the keys and labels of its new arguments."""
    _keep_command(job, payload)
    dead = DeadJob.objects.filter(id=job, limits__isnull=False).defer("payload").first()
    if dead is None:
        return {"payload": payload}
    try:
        row = StoredCall(dead.task, payload, dead.overrides, labels=dead.labels or {}).build({})
    except (BusError, compat.InvalidTask) as error:
        refusal = _("The job has limits, and its keys cannot be worked out again: %s")
        raise PayloadError(refusal % error) from None
    limits = row.extras.limits
    return {"payload": payload, "labels": json.loads(row.labels or "null"), "limits": limits}


def _keep_command(job: int, payload: str) -> None:
    """Refuse another command's name, or editing a job would be a way to run `shell -c`."""
    dead = DeadJob.objects.filter(id=job, task=run_command.module_path).first()
    if dead and (name := json.loads(dead.payload)[0][:1]) != json.loads(payload)[0][:1]:
        refusal = _('The command cannot be changed: "args" must start with %s.')
        raise PayloadError(refusal % json.dumps(name)[1:-1])


def _stored(args: list[Any], kwargs: dict[str, Any], limit: int) -> str:
    try:
        payload = codec.encode([args, kwargs], True, limit, depth=-2)
    except codec.Refusal as refusal:
        part, *inside = refusal.path[::-1] or [0]
        place = ("kwargs" if part else "args") + codec.subscripts(inside)
        raise PayloadError(f"{place} {refusal.reason}.") from None
    _refuse_marker(payload)
    return payload


def _refuse_marker(payload: str) -> None:
    if REDACTED in payload.lower():
        raise PayloadError(
            _(
                "%s stands for a hidden value, and would be saved in its place. "
                "Type the real value, or redrive the job unchanged."
            )
            % REDACTED
        )
