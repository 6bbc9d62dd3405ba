"""The crashes of a process's predecessors, as its supervisor reported them."""

from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

from djbus.conf.clock import utc
from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base import privacy
from djbus.insight.base.reasons import error_text
from djbus.insight.base.shapes import Shape
from djbus.insight.base.wording import Moment, Phrase, number, say


@dataclass(frozen=True)
class Restarts:
    count: int
    is_loop: bool
    ended: Moment
    next_try: Moment
    # The rest is about the last exit. With neither a status nor a signal, no process was made.
    had_started: bool
    status: int | None = None
    signal: str = ""
    hung: bool = False
    error_class: str = ""
    message: str = ""

    @classmethod
    def read(cls, stored: dict[str, Any], started_at: datetime, now: datetime) -> "Restarts":
        known = {one.name: stored[one.name] for one in fields(cls) if one.name in stored}
        for name in ("ended", "next_try"):
            known[name] = Moment(utc(started_at) + timedelta(seconds=stored[name]), now)
        return cls(**known)

    def last_exit(self) -> Phrase:
        if self.hung:
            pattern = _("Last exit, %(when)s: it hung as it started, and was ended.")
        elif self.signal == "SIGKILL":
            pattern = _("Last exit, %(when)s: killed by SIGKILL, perhaps for lack of memory.")
        elif self.signal:
            pattern = _("Last exit, %(when)s: killed by %(signal)s.")
        elif self.error_class:
            pattern = _("Last exit, %(when)s: it failed to start, with %(error)s.")
        elif self.had_started:
            pattern = _("Last exit, %(when)s: status %(status)s.")
        else:
            pattern = _("Last exit, %(when)s: it failed to start, with status %(status)s.")
        facts = {"signal": self.signal, "error": self.error_class, "status": self.status}
        phrase = say(pattern, when=self.ended, **facts)
        return phrase + (error_text(self.message) if self.message else None)

    def history(self) -> Phrase:
        pattern = ngettext("%(n)s restart.", "%(n)s restarts.", self.count)
        return self.last_exit() + say(pattern, n=number(self.count))

    def outlook(self, *, is_vacant: bool) -> Phrase:
        if is_vacant and self.next_try.at > utc(self.next_try.now):
            return say(_("The next try is %(when)s."), when=self.next_try)
        return say(_("The next try is starting."))

    def shape(self, *, is_vacant: bool) -> Shape:
        return {
            "at": self.ended,
            "status": self.status,
            "signal": self.signal or None,
            "had_started": self.had_started,
            "error_class": self.error_class or None,
            "error_message": (privacy.sees_payloads() and self.message) or None,
            "next_try_at": self.next_try if is_vacant else None,
        }
