"""A pause of a queue, a task or a fair key, by an operator or the breaker, and its sentence."""

from datetime import datetime
from typing import Any, NamedTuple

from djbus.conf.language import gettext as _
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Moment, Phrase, number, say, with_full_stop

_BREAKERS = """
    SELECT b.name, b.opened_at, b.open_until, '', '', b.failures,
        CASE WHEN b.open_until <= clock_timestamp() THEN b.trial END
    FROM djbus_breaker b
    WHERE b.open_until IS NOT NULL AND b.kind = %s AND djbus_breaker_is_open(b.*)
"""


class Pause(NamedTuple):
    at: datetime
    until: datetime | None
    by: str
    reason: str
    # A breaker's pause has the failures in a row, and the trial job while that runs.
    failures: int = 0
    trial: int | None = None

    def code(self, kind: str) -> str:
        return "breaker_open" if self.failures else f"{kind}_paused"

    def facts(self) -> dict[str, Any]:
        return {"paused_at": self.at, "until": self.until, "by": self.by, "reason": self.reason}

    def _of_breaker(self, now: datetime, kind: str) -> Phrase:
        pattern = {
            "queue": _(
                "The breaker paused this queue %(when)s; %(n)s attempts in a row have failed."
            ),
            "task": _(
                "The breaker paused this task %(when)s; %(n)s attempts in a row have failed."
            ),
            "subscriber": _(
                "The breaker paused this subscriber %(when)s; %(n)s attempts in a row have failed."
            ),
        }[kind]
        phrase = say(pattern, when=Moment(self.at, now), n=number(self.failures))
        if self.trial:
            return phrase + say(
                _("Job %(job)s is its trial; if that succeeds, it resumes."), job=JobId(self.trial)
            )
        trial = _("One job is tried %(when)s; if that succeeds, it resumes.")
        return phrase + say(trial, when=Moment(self.until or now, now))

    def sentence(self, now: datetime, kind: str) -> Phrase:
        """`kind` is "queue", "task", "subscriber" or "key", which is a fair key."""
        if self.failures:
            return self._of_breaker(now, kind)
        pattern = {
            "queue": {
                (True, True): _("Queue paused by %(by)s %(when)s: %(reason)s"),
                (True, False): _("Queue paused by %(by)s %(when)s"),
                (False, True): _("Queue paused %(when)s: %(reason)s"),
                (False, False): _("Queue paused %(when)s"),
            },
            "task": {
                (True, True): _("Task paused by %(by)s %(when)s: %(reason)s"),
                (True, False): _("Task paused by %(by)s %(when)s"),
                (False, True): _("Task paused %(when)s: %(reason)s"),
                (False, False): _("Task paused %(when)s"),
            },
            "subscriber": {
                (True, True): _("Subscriber paused by %(by)s %(when)s: %(reason)s"),
                (True, False): _("Subscriber paused by %(by)s %(when)s"),
                (False, True): _("Subscriber paused %(when)s: %(reason)s"),
                (False, False): _("Subscriber paused %(when)s"),
            },
            "key": {
                (True, True): _("Key paused by %(by)s %(when)s: %(reason)s"),
                (True, False): _("Key paused by %(by)s %(when)s"),
                (False, True): _("Key paused %(when)s: %(reason)s"),
                (False, False): _("Key paused %(when)s"),
            },
        }[kind][bool(self.by), bool(self.reason)]
        what = say(pattern, by=self.by, when=Moment(self.at, now), reason=self.reason)
        if not self.reason.endswith((".", "!", "?", "\N{IDEOGRAPHIC FULL STOP}")):
            what = with_full_stop(what)
        if self.until:
            return what + say(_("It resumes %(when)s."), when=Moment(self.until, now))
        return what + say(_("Nothing starts until it is resumed."))


def open_breakers(snapshot: Snapshot, kind: str) -> dict[str, Pause]:
    return {name: Pause(*rest) for name, *rest in snapshot.rows(_BREAKERS, [kind])}
