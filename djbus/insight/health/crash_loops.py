"""Workers and schedulers that keep crashing, and which other problems only follow from that."""

from collections.abc import Iterator

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import Reason, Verdict, finding
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Name, number, say
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Member

_OF_NO_SCHEDULER = ("no_scheduler", "recurring_overdue", "outbox_stuck", "worker_lost")
# A replacement that takes more seconds than this to start is a problem of its own.
_SLOW_START = 60


def reasons(snapshot: Snapshot, symptoms: list[Reason]) -> Iterator[Reason]:
    """Give one reason for each worker group, however many hosts it has, and one for schedulers."""
    members = fleet.read(snapshot)
    groups: dict[tuple[str, str], list[Member]] = {}
    for member in sorted(members.members, key=lambda one: (one.role, one.group, one.host)):
        if member.is_in_crash_loop:
            groups.setdefault((member.role, member.group), []).append(member)
    for (role, group), looping in groups.items():
        pattern = _("The scheduler on %(host)s keeps crashing.")
        if role == "worker":
            pattern = _("A worker of the group %(group)s on %(host)s keeps crashing.")
        phrase = say(pattern, group=Name(group), host=looping[0].host)
        phrase += looping[0].restart_story()
        if others := len({one.host for one in looping}) - 1:
            pattern = ngettext(
                "So it is on %(n)s more host.", "So it is on %(n)s more hosts.", others
            )
            phrase += say(pattern, n=number(others))
        stalls = (one for one in symptoms if one.facts["verdict"] == "stalled")
        verdict: Verdict = (
            "stalled" if any(_follows(one, looping) for one in stalls) else "degraded"
        )
        facts = {"role": role, "group": group, "process": looping[0].id}
        yield finding(verdict, "crash_loop", phrase, **facts)


def is_symptom(snapshot: Snapshot, reason: Reason) -> bool:
    """Whether a crash explains the problem, so that a restart ends it or `crash_loop` tells it."""
    down = [
        one
        for one in fleet.read(snapshot).members
        if one.is_in_crash_loop
        or one.status == "crashed"
        or (one.restarts and not one.ready and snapshot.age(one.started_at) < _SLOW_START)
    ]
    return _follows(reason, down)


def _follows(reason: Reason, down: list[Member]) -> bool:
    if reason.code == "no_healthy_worker":
        return any(one.patterns.match(reason.facts["queue"]) for one in down)
    if reason.code == "nothing_running":
        return any(one.role == "worker" for one in down)
    return reason.code in _OF_NO_SCHEDULER and any(one.role == "scheduler" for one in down)
