from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.processes import process_buttons
from djbus.dashboard.components import markup, tables
from djbus.dashboard.components.tables import Cells, column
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

    process = column(_("Process"), "bus-wide")
    status = column(_("Status"), "bus-sentence")
    queues = column(_("Queues"), "bus-list")
    threads = column(_("Busy"), "bus-number")
    jobs = column(_("Current jobs"))
    job_rate = column(_("Jobs a second"), "bus-number")
    memory = column(_("Memory"), "bus-number")
    uptime = column(_("Uptime"), "bus-number")
    revision = column(_("Revision"))
    actions = column(_("Actions"), "bus-actions")

    class Meta:
        row_attrs = {"class": lambda record: "bus-child" * bool(record["supervisor"])}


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


def _cells(snapshot: Snapshot, members: fleet.Fleet, member: Member) -> Cells:
    works, is_alive = member.role == "worker", member.status != "silent"
    wear = is_alive and fleet.wear(member, snapshot.age(member.started_at))
    return {
        "supervisor": member.supervisor,
        "process": _name(member),
        "status": markup.with_aside(
            markup.with_badge(member.status, members.describe(member)), wear
        ),
        "jobs": _current_jobs(member),
        "actions": process_buttons(member),
        "queues": (gettext(", then ") if member.setup.get("strict") else ", ").join(member.queues)
        or None,
        "threads": _load(member) if works else None,
        "job_rate": _pace(member) if is_alive else None,
        "memory": size(member.memory) if is_alive and member.memory else None,
        "uptime": duration(snapshot.age(member.started_at)) if is_alive else None,
        "revision": RevisionName(member.revision) if member.revision else None,
    }


@page("processes")
def processes_page(visit: Visit, snapshot: Snapshot) -> Content:
    members = fleet.read(snapshot)
    ordered = [member for family in members.families() for member in family]
    shown = layout.cut(visit, ordered)
    rows = [_cells(snapshot, members, member) for member in shown.rows]
    return Content("processes", {"processes": ProcessTable(visit, snapshot, shown.showing(rows))})
