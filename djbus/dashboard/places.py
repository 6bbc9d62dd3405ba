"""The page that explains a card of the overview, a reason of the verdict, or an alert."""

from djbus.dashboard import links
from djbus.insight.base.reasons import Reason

_PLACES: dict[str, tuple[str, str | None]] = {
    **{state: ("jobs", state) for state in ("ready", "running", "retrying", "blocked")},
    **dict.fromkeys(("deploy", "deploy_failed", "deploy_waiting"), ("deploy", None)),
    **dict.fromkeys(("recurring", "recurring_failing", "recurring_overdue"), ("recurring", None)),
    **dict.fromkeys(("task_paused", "breaker_open", "ordered_behind_dead"), ("locks", None)),
    **dict.fromkeys(("recurring_missed", "recurring_held_up"), ("recurring", None)),
    "more_dead_jobs": ("dlq", None),
    "more_tasks_regressed": ("tasks", None),
    "test": ("overview", None),
    "deploy_skipped": ("deploy", None),
    "recurring_skipped": ("recurring", None),
    "job_locked": ("jobs", "ready"),
    "outbox_stuck": ("outbox", None),
    "queues": ("queues", None),
    "more_queues": ("queues", None),
    **dict.fromkeys(("dead", "dead_jobs", "waiting_for_dead"), ("dlq", None)),
    "throughput": ("insights", None),
    "worker_lost": ("jobs", "running"),
    "unknown_task": ("jobs", "scheduled"),
}


def of_subject(subject: str, key: str | None = None) -> str:
    name, state = _PLACES.get(subject, ("processes", None))
    return links.to(name, state=state, key=key)


def of_reason(reason: Reason) -> str:
    facts = reason.facts
    if reason.code in ("vacuum_held", "dead_tuples"):
        return f"{links.to('overview')}#bus-database"
    if reason.code == "dead_jobs" and "task" in facts:
        only = {name: facts[name] for name in ("task", "error", "problem")}
        return links.to("dlq", **only, exact=1)
    if reason.code == "task_regressed":
        return links.to_task(facts["task"])
    queue = facts.get("queue")
    return links.to_queue(queue) if queue else of_subject(reason.code, facts.get("key"))
