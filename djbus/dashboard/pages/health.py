"""The Overview page, with the health verdict and the main figures, and the Activity page."""

from functools import partial
from typing import Any

from djbus import actions
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, places
from djbus.dashboard.access import Visit
from djbus.dashboard.components import buttons, markup, tables
from djbus.dashboard.components.tables import Cell
from djbus.dashboard.layout import Content, page
from djbus.dashboard.pages import alerts
from djbus.dashboard.pages.queues import queue_table
from djbus.insight import activity
from djbus.insight.base.reasons import Reason
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, last_word
from djbus.insight.database import vacuum
from djbus.insight.health import cards, verdict
from djbus.insight.jobs import attempts
from djbus.insight.queues.reads import worst_first
from djbus.models import Activity, FailedEvent

_QUEUES_SHOWN = 8
_FAILURES_SHOWN = 8
_VERDICTS = {"ok": _("OK"), "degraded": _("DEGRADED"), "stalled": _("STALLED")}


class FailureTable(tables.Table):
    caption = _("Recent failures")

    def cells(self, failure: FailedEvent) -> list[Cell]:
        is_shown = self.visit.sees_payloads and failure.message
        message = f": {failure.message[:160]}" if is_shown else ""
        return [
            Cell(_("When"), self.when(failure.failed_at), "bus-time"),
            Cell(_("Job"), JobId(failure.job_id)),
            Cell(_("Task"), markup.breakable(failure.task), "bus-wide"),
            Cell(_("Attempt"), failure.attempt or None, "bus-number"),
            Cell(_("Error"), last_word(failure.error_class) + message, "bus-sentence"),
        ]


def _finding(reason: Reason) -> dict[str, Any]:
    queue = reason.facts.get("queue")
    resume = ""
    if reason.code in ("queue_paused", "task_paused", "breaker_open"):
        subject = {"queue": queue} if queue else {"task": reason.facts["task"]}
        resume = buttons.button(actions.RESUME, *subject.values(), **subject)
    return {"reason": reason, "url": places.of_reason(reason), "resume": resume}


@page("overview")
def overview_page(visit: Visit, snapshot: Snapshot) -> Content:
    health = verdict.assess(snapshot)
    context = {
        "verdict": _VERDICTS[health.verdict],
        "tone": markup.tone_of(health.verdict),
        "findings": [_finding(reason) for reason in health.reasons],
        **(snapshot.unless_locked(partial(_figures, visit)) or {}),
    }
    return Content("overview", context)


def _figures(visit: Visit, snapshot: Snapshot) -> dict[str, Any]:
    states = worst_first(snapshot)
    return {
        "cards": [(card, places.of_subject(card.key)) for card in cards.read(snapshot)],
        "queues": queue_table(visit, snapshot, states[:_QUEUES_SHOWN]),
        "alerts": alerts.section(visit, snapshot),
        "more_queues": len(states) > _QUEUES_SHOWN,
        "signs": [(sign, markup.tone_of(sign.level)) for sign in vacuum.signs(snapshot)],
        "failures": FailureTable(
            visit, snapshot, attempts.recent_failures(snapshot, _FAILURES_SHOWN)
        ),
    }


class ActivityTable(tables.Table):
    caption = _("Activity")

    def cells(self, record: Activity) -> list[Cell]:
        return [
            Cell(_("When"), self.when(record.at), "bus-time"),
            Cell(_("Who"), record.by or _("Code")),
            Cell(_("What"), activity.describe(record), "bus-sentence"),
        ]


@page("activity")
def activity_page(visit: Visit, snapshot: Snapshot) -> Content:
    shown = activity.activity(layout.page_number(visit))
    return Content("activity", {"entries": ActivityTable(visit, snapshot, shown)})
