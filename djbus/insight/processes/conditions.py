"""What a supervisor has found about a process, and how far a worker is from being recycled."""

from typing import TYPE_CHECKING

from djbus.conf.language import gettext as _
from djbus.insight.base.wording import Name, Phrase, duration, number, say

if TYPE_CHECKING:
    from djbus.insight.processes.fleet import Member


def describe(member: "Member") -> Phrase | None:
    by = member.wished_by or _("an operator")
    if member.wish == "stop" and not member.draining:
        return say(_("Asked to stop by %(by)s. It drains in a moment."), by=by)
    if member.condition == "quiet" and member.wish != "quiet":
        return say(_("Quiet, as its supervisor is. It finishes its jobs, and claims no more."))
    if member.wish == "quiet" and not member.draining and member.condition != "stalled":
        return say(_("Made quiet by %(by)s. Running jobs finish, and no more are claimed."), by=by)
    if member.condition.startswith("max_"):
        pattern = _("Recycling, having reached its %(limit)s. It finishes its jobs and exits.")
        return say(pattern, limit=Name(member.condition))
    pattern = {
        "stalled": _(
            "Its loop has stopped, or its connection is frozen. If that lasts, its stacks are "
            "logged and it is replaced."
        ),
        "stuck": _(
            "A job in it did not stop when it was interrupted. It is being replaced, and is ended "
            "once its other jobs have finished."
        ),
        "operator": _("Stopped by %(by)s. It drains while a new worker takes its place."),
        "deaf": _(
            "Notifications do not reach it, so jobs start only as workers poll. Behind a pooler, "
            'set DJBUS["LISTEN"] to an alias that bypasses it, or to False.'
        ),
    }.get(member.condition, "")
    return say(pattern, by=by) if pattern else None


def wear(member: "Member", uptime: float) -> str:
    """As in "1,240 / 10,000 jobs, 310 / 512 MB, up 42 min / 1 h"."""
    parts = []
    if most := member.setup.get("max_jobs"):
        parts.append(
            _("%(n)s / %(most)s jobs") % {"n": number(member.attempts or 0), "most": number(most)}
        )
    if most := member.setup.get("max_memory_mb"):
        used = number((member.memory or 0) / 2**20)
        parts.append(_("%(n)s / %(most)s MB") % {"n": used, "most": number(most)})
    if most := member.setup.get("max_lifetime"):
        limit = _("1 h") if most == 3600 else duration(most, exact=True)
        parts.append(_("up %(time)s / %(most)s") % {"time": duration(uptime), "most": limit})
    return ", ".join(parts)
