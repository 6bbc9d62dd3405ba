from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.processes import process_buttons
from djbus.dashboard.components import markup, tables
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, RevisionName, amount, duration, number, size
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Member

_ROLES = {
    "supervisor": _("Supervisor"),
    "worker": _("Worker"),
    "scheduler": _("Scheduler"),
    "web": _("Web"),
}


class ProcessTable(tables.Table):
    caption = _("Processes")

    def cells(self, member: Member) -> list[Cell]:
        is_alive = member.status != "silent" and not member.has_ended
        uptime = self.snapshot.age(member.started_at)
        badge = "failing" if member.is_in_crash_loop and member.status == "up" else member.status
        status = markup.with_badge(badge, fleet.read(self.snapshot).describe(member))
        wear = is_alive and fleet.wear(member, uptime)
        queues = (gettext(", then ") if member.setup.get("strict") else ", ").join(member.queues)
        memory = size(member.memory) if is_alive and member.memory else None
        return [
            Cell(_("Process"), _name(member), "bus-wide"),
            Cell(_("Status"), markup.with_aside(status, wear), "bus-sentence"),
            Cell(_("Queues"), queues or None, "bus-list"),
            Cell(_("Busy"), _load(member) if member.role == "worker" else None, "bus-number"),
            Cell(_("Current jobs"), _current_jobs(member)),
            Cell(_("Jobs a second"), _pace(member) if is_alive else None, "bus-number"),
            Cell(_("Memory"), memory, "bus-number"),
            Cell(_("Uptime"), duration(uptime) if is_alive else None, "bus-number"),
            Cell(_("Revision"), RevisionName(member.revision) if member.revision else None),
            action_cell(process_buttons(member)),
        ]

    def row(self, member: Member) -> dict[str, object]:
        return super().row(member) | {"style": member.supervisor and "bus-child"}


def _name(member: Member) -> SafeString:
    where = gettext("%(host)s, pid %(pid)s") % {"host": member.host, "pid": member.pid}
    role = _ROLES.get(member.role, member.role)
    return markup.with_aside(format_html("<b>{}</b> {}", role, member.group), where)


def _current_jobs(member: Member) -> SafeString:
    shown = markup.spaced(markup.words(JobId(job)) for job in member.current_jobs)
    return format_html("{}{}", shown or markup.DASH, "…" * (member.busy > len(member.current_jobs)))


def _load(member: Member) -> SafeString:
    reserved = member.reserved and gettext("%(n)s reserved") % {"n": number(member.reserved)}
    return markup.with_aside(f"{number(member.busy)} / {number(member.threads)}", reserved)


def _pace(member: Member) -> SafeString:
    failing = member.failure_rate and gettext("%(n)s fail") % {"n": amount(member.failure_rate)}
    return markup.with_aside(None if member.job_rate is None else amount(member.job_rate), failing)


@page("processes")
def processes_page(visit: Visit, snapshot: Snapshot) -> Content:
    ordered = [member for family in fleet.read(snapshot).families() for member in family]
    table = ProcessTable(visit, snapshot, layout.cut(visit, ordered))
    return Content("processes", {"processes": table})
