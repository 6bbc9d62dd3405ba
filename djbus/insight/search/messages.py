"""The filters "message" and "problem" of dead jobs."""

from collections.abc import Sequence

from django.db.models import F, Q
from django.db.models.functions import Collate
from django.db.models.lookups import IContains

from djbus.conf.language import gettext as _
from djbus.insight.base import privacy
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.errors import groups
from djbus.insight.jobs import reads
from djbus.models import DeadJob
from djbus.store.arrays import texts

NAMES = ("message", "problem")
_MOST_GROUPS = 200
_NEWEST_CHECKED = 50
_FEW = 1000
_NOTHING = Q(id__lt=0)
_FINGERPRINTS = "SELECT djbus_message_fingerprint(text) FROM unnest(%s::text[]) text"


def read(snapshot: Snapshot, name: str, text: str, others: Q) -> Q:
    """`others` is what the other filters ask for, which leaves fewer jobs to look at."""
    if name == "message":
        return _message(snapshot, text, others)
    found = (one for one in groups.of_dead_jobs(snapshot, others) if one.key == text.lower())
    return next((one.where() for one in found), _NOTHING)


def _message(snapshot: Snapshot, text: str, others: Q) -> Q:
    """A whole message stands for its group. Any other text is looked for as it was typed.

    A match counts only if it is in the message as shown, so a hidden value cannot be guessed.
    """
    if not privacy.sees_payloads():
        raise ValueError(_("Error messages are hidden from you, so they cannot be searched."))
    [typed] = _fingerprints(snapshot, [text])
    # A bare number is not a request for every message that is only a number.
    if any(map(str.isalpha, text)):
        shown = _shown(snapshot, _newest(others & groups.having([typed]), _NEWEST_CHECKED))
        if typed in _fingerprints(snapshot, list(shown.values())):
            return groups.having([typed])

    # Folding the case of ASCII alone is several times quicker.
    column = Collate("message", "C") if text.isascii() else F("message")
    contains = Q(IContains(column, text))
    newest = _newest(others & contains, _FEW)
    if not newest:
        return _NOTHING
    if len(newest) < _FEW:
        # The rest of the answer then need not read every message again.
        contains = Q(id__in=newest)
    matching = groups.of_dead_jobs(snapshot, others & contains)[:_FEW]
    checked = {*(one.newest for one in matching), *newest[:_NEWEST_CHECKED]}
    shown = _shown(snapshot, list(checked))
    hidden = {job for job in checked if text.casefold() not in shown.get(job, "").casefold()}
    visible = [one.fingerprint for one in matching if one.newest not in hidden]
    # Only shown matches count, or this refusal would tell of a hidden one.
    if len(visible) > _MOST_GROUPS:
        pattern = _("That text is in the messages of over %(n)s problems. Give more of it.")
        raise ValueError(pattern % {"n": _MOST_GROUPS})
    if not visible:
        return _NOTHING
    if not hidden:
        return contains
    return contains & ~Q(id__in=sorted(hidden)) & groups.having(visible)


def _newest(where: Q, most: int) -> list[int]:
    return list(DeadJob.objects.filter(where).order_by("-id").values_list("id", flat=True)[:most])


def _fingerprints(snapshot: Snapshot, messages: Sequence[str]) -> list[int]:
    return [one for (one,) in snapshot.rows(_FINGERPRINTS, [texts(messages)])]


def _shown(snapshot: Snapshot, ids: Sequence[int]) -> dict[int, str]:
    scrubbers = reads.scrubbers(snapshot, ids, whole=True)
    messages = DeadJob.objects.filter(id__in=scrubbers).values_list("id", "message")
    return {job: scrubbers[job](message) for job, message in messages}
