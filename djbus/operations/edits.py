"""Arguments that an operator typed, as a payload that can be stored."""

import json
import sys
from contextlib import suppress
from typing import Any, NoReturn

from djbus import compat, conf
from djbus.conf.language import gettext as _
from djbus.events import encoding
from djbus.exceptions import BusError, PayloadError
from djbus.models import DeadJob
from djbus.operations import stored_secrets
from djbus.store import facts
from djbus.tasks import middleware, registry
from djbus.tasks.adoption import adopt, as_own
from djbus.tasks.commands import run_command
from djbus.tasks.definition import OwnTask
from djbus.tasks.enqueueing import labels
from djbus.tasks.entries.stored_call import StoredCall
from djbus.tasks.serialization import codec, objects, overrides, secret_keys, signatures
from djbus.tasks.serialization.secret_arguments import ParameterNames, SecretArguments
from djbus.tasks.serialization.tags import REDACTED, revive


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def read_arguments(text: str) -> str:
    """Read `{"args": [...], "kwargs": {...}}`."""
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
    """The edit for a redrive, with the keys and the labels of the new arguments."""
    _keep_command(job, payload)
    dead = DeadJob.objects.filter(id=job).first()
    if dead is None:
        return {"payload": payload}
    refuse_new_modules(payload, dead.payload)
    _refuse_a_misfit(dead.task, payload)
    # Only keys and middleware, which are functions, need the task's code.
    if dead.limits is None and not middleware.current().on_enqueue:
        with suppress(ValueError):
            if dead.task.rpartition(".")[0] not in sys.modules:
                return {"payload": payload, "labels": _declared_labels(dead, payload) or None}
    try:
        task = adopt(overrides.apply(registry.resolve(dead.task), dead.overrides), dead.queue)
        kept = _middleware_labels(task, dead, payload)
        if dead.limits is None and not task.labels:
            return {"payload": payload, "labels": kept or None}
        row = StoredCall(dead.task, payload, dead.overrides, dead.queue, labels=kept).build({})
    except (BusError, compat.InvalidTask) as error:
        if dead.limits is not None:
            refusal = _("The job has limits, and its keys cannot be worked out again: %s")
            raise PayloadError(refusal % error) from None
        if isinstance(error, PayloadError):
            raise
        # This code lacks the task, so nothing says which labels come from its arguments.
        return {"payload": payload}
    edit = {"payload": payload, "labels": json.loads(row.labels or "null")}
    return edit if dead.limits is None else {**edit, "limits": row.extras.limits}


def _refuse_a_misfit(path: str, payload: str) -> None:
    """Refuse arguments that no worker would take, as the job would wait for one for an hour."""
    args, kwargs = codec.outline(payload)
    misfit = None
    if (signature := (stored_secrets.declared(path) or {}).get("signature")) is not None:
        misfit = signatures.misfit(signature, len(args), kwargs)
    elif path.rpartition(".")[0] in sys.modules:
        with suppress(BusError, compat.InvalidTask):
            misfit = as_own(registry.resolve(path)).parameters.signature_error(len(args), *kwargs)
    if misfit:
        refusal = _("These arguments do not fit %(task)s: %(cause)s.")
        raise PayloadError(refusal % {"task": path, "cause": misfit})


def refuse_new_modules(payload: str, earlier: str | None) -> None:
    """Typing the path of a class must not be a way to have any module imported, and so run."""
    known = set(sys.modules)
    # An edit may be mending a payload that cannot be read.
    with suppress(Exception):
        known.update(_classes_in(earlier))
    for module, path in _classes_in(payload).items():
        if module not in known:
            raise PayloadError(_("The class %s is not in use here.") % path)


def _classes_in(payload: str | None) -> dict[str, str]:
    """Give the path of one class for each module that reading the payload would import."""
    paths = (one.data[0] for one in objects.within(payload) if one.kind in ("dataclass", "enum"))
    return {path.partition(":")[0]: path for path in paths}


def _declared_labels(dead: DeadJob, payload: str) -> dict[str, str]:
    """Make the labels again from what `runbus` declared, or raise ValueError if that fails."""
    declared, kept = stored_secrets.declared(dead.task) or {}, dict(dead.labels or {})
    options = codec.decode(facts.separate(dead.overrides, None)[0] or "{}")
    templates = options.get("labels", declared.get("labels", {}))
    if not templates:
        return kept
    names = ParameterNames.read(declared)
    if not declared or names.wrapper is not None:
        raise ValueError("the names of the arguments are not certain")
    if objects.has_any(payload):
        raise ValueError("only their classes can tell how objects fill in a template")
    args, kwargs = codec.decode(payload)
    arguments = {**declared.get("defaults", {}), **dict(zip(names.positional, args, strict=False))}
    secret = SecretArguments([names]).in_keys()
    for key, template in templates.items():
        kept[key] = labels.text(secret_keys.fill(template, arguments | kwargs, secret))
    return kept


def _middleware_labels(task: OwnTask, dead: DeadJob, payload: str) -> dict[str, str]:
    """The job's labels, with those that middleware makes from its arguments made again.

    Middleware is asked about the old arguments and the new. A label that it took from the
    enqueuer's request is the same in both answers, or is not the stored one, and so stays.
    """
    kept = dict(dead.labels or {})
    if not middleware.current().on_enqueue:
        return kept
    try:
        old, new = (
            json.loads(labels.for_job(task, *codec.decode(text), with_own=False) or "{}")
            for text in (dead.payload, payload)
        )
    except Exception:  # noqa: BLE001
        # Middleware may need the enqueuer's request, or fail on the arguments that are being fixed.
        return kept
    for name in old.keys() | new.keys():
        if kept.get(name) == old.get(name):
            kept[name] = new.get(name)
    return {name: label for name, label in kept.items() if label is not None}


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
                "%s stands for a hidden value only in the place where it was. "
                "Put it back there, or type the real value."
            )
            % REDACTED
        )
