"""How far a worker is from being recycled."""

from djbus.conf.language import gettext as _
from djbus.insight.base.wording import duration, number
from djbus.insight.processes.fleet import Member


def wear(member: Member, uptime: float) -> str:
    """Show progress to each limit: "1,240 / 10,000 jobs, 310 / 512 MB, up 42 min / 1 h"."""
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
