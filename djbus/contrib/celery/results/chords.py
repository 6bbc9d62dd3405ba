"""Counting a chord's members. Each is counted once, under its id, however often it ends.

A chord is one stored value, whose row lock makes its members take turns, with a part for each
member's result. The last member to end sends the body, in its own transaction.
"""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from celery import states
from celery.canvas import maybe_signature
from celery.exceptions import ChordError
from celery.result import GroupResult
from django.db import OperationalError, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from kombu.utils.encoding import ensure_bytes

from djbus.contrib.celery.results import lookup
from djbus.contrib.celery.results.completion import ended_job
from djbus.db.caller import Caller
from djbus.models import StoredValue
from djbus.store import values

logger = logging.getLogger("djbus")

# Nothing says that a chord's other members will never come, so its count is kept for this long.
_LONGEST_WAIT = 365 * 86400.0


@dataclass
class _Chord:
    # The size is unknown until the last member is sent, and `add_to_chord` adds to it.
    size: int | None = None
    added: int = 0
    ended: int = 0
    has_failed: bool = False
    is_sent: bool = False
    # For a header with groups in it, the ids of its members in nested lists.
    shape: list[Any] | None = None
    # The job whose redrive could yet complete a chord that has failed.
    culprit: int | None = None


class Chords:
    """The methods of a result backend that concern chords."""

    def apply_chord(self: Any, header_result_args: Any, body: Any, **options: Any) -> None:
        group_id, members = header_result_args[:2]
        with _locked(group_id) as chord:
            if chord.is_sent or chord.has_failed:
                _parts(group_id).delete()
                vars(chord).update(vars(_Chord()))
            # Looking into a header that is a generator would use it up before any member is sent.
            if type(members) in (list, tuple) and any(isinstance(m, GroupResult) for m in members):
                chord.shape = _shape(members)

    def set_chord_size(self, group_id: str, chord_size: int) -> None:
        with _locked(group_id) as chord:
            chord.size = chord_size

    def add_to_chord(self, group_id: str, result: Any) -> None:
        with _locked(group_id) as chord:
            chord.added += 1

    def on_chord_part_return(self: Any, request: Any, state: str, result: Any, **_: Any) -> None:
        if not (request.group and request.id):
            return
        with _locked(request.group) as chord:
            if chord.is_sent:
                return
            earlier = StoredValue.objects.filter(key=f"{_key(request.group)}\t{request.id}").first()
            if earlier and self.decode(bytes(earlier.value))["status"] == states.SUCCESS:
                return
            chord.ended += earlier is None
            part = lookup.new_meta(
                request.id, state, self.encode_result(result, state), index=request.group_index
            )
            encoded = ensure_bytes(self.encode(part))
            values.put_part(Caller(), _key(request.group), request.id, encoded, ended_job.get())
            if chord.size is not None and chord.ended >= chord.size + chord.added:
                _conclude(self, request, chord)


def forget_failures(canvas: Any) -> None:
    """A redrive has succeeded, so the tasks that had failed with it are pending again."""
    keys = [f"{lookup.PREFIX}{task_id}" for task_id in _task_ids(canvas)]
    StoredValue.objects.filter(key__in=keys).delete()


def _conclude(backend: Any, request: Any, chord: _Chord) -> None:
    body = maybe_signature(request.chord, app=backend.app)
    parts = [
        backend.decode_result(bytes(value)) | {"job": job}
        for value, job in _parts(request.group).order_by("stored_at").values_list("value", "job_id")
    ]
    parts.sort(key=lambda part: (part["index"] is None, part["index"]))
    if failed := next((one for one in parts if one["status"] in states.PROPAGATE_STATES), None):
        error = ChordError(f"Dependency {failed['task_id']} raised {failed['result']!r}")
        error.__cause__, chord.culprit = failed["result"], failed["job"]
        if not chord.has_failed:
            _fail(backend, body, chord, error)
        return

    if chord.has_failed:
        forget_failures(body)
    by_id = {part["task_id"]: part["result"] for part in parts}
    try:
        with transaction.atomic(Caller().alias):
            body.delay(_filled(backend, chord.shape or list(by_id), by_id))
    except Exception as error:
        if isinstance(error, OperationalError):
            raise
        logger.exception("The body of chord %s could not be sent.", request.group)
        _fail(backend, body, chord, ChordError(f"Callback error: {error!r}"))
    else:
        chord.is_sent, chord.culprit = True, None
        _parts(request.group).delete()


def _fail(backend: Any, body: Any, chord: _Chord, error: Exception) -> None:
    chord.has_failed, token = True, ended_job.set(chord.culprit)
    try:
        # Celery takes the traceback from the exception that is being handled.
        raise error
    except ChordError:
        backend.chord_error_from_stack(body, error)
    finally:
        ended_job.reset(token)


@contextmanager
def _locked(group_id: str) -> Iterator[_Chord]:
    caller, key = Caller(), _key(group_id)
    with transaction.atomic(caller.alias):
        rows, blank = StoredValue.objects.select_for_update(), {"value": b"{}", "stored_at": Now()}
        row, _ = rows.get_or_create(key=key, defaults=blank)
        chord = _Chord(**json.loads(bytes(row.value)))
        yield chord
        held = 0 if chord.is_sent or chord.has_failed else _LONGEST_WAIT
        values.put(caller, key, json.dumps(asdict(chord)).encode(), chord.culprit, held)


def _key(group_id: str) -> str:
    return f"chord {group_id}"


def _parts(group_id: str) -> QuerySet[StoredValue]:
    return StoredValue.objects.filter(key__startswith=f"{_key(group_id)}\t")


def _shape(members: Any) -> list[Any]:
    return [_shape(one.results) if isinstance(one, GroupResult) else one.id for one in members]


def _filled(backend: Any, shape: Any, by_id: Mapping[str, Any]) -> Any:
    if isinstance(shape, list):
        return [_filled(backend, one, by_id) for one in shape]
    return by_id[shape] if shape in by_id else backend.get_result(shape)


def _task_ids(canvas: Any) -> Iterator[str]:
    """The ids of the signatures in a canvas, and of those that follow them."""
    if isinstance(canvas, list | tuple):
        for signature in canvas:
            yield from _task_ids(signature)
    elif canvas:
        options = canvas.get("options", {})
        if task_id := options.get("task_id"):
            yield task_id
        yield from _task_ids(options.get("chain"))
        for name in ("tasks", "header", "body") if canvas.get("subtask_type") else ():
            yield from _task_ids(canvas["kwargs"].get(name))
