from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.processes import process_buttons
from djbus.dashboard.components import markup, tables
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, RevisionName, amount, duration, number, size
from djbus.insight.processes import conditions, fleet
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
    actions = column(_("Actions"), "bus-actions", show=process_buttons)

    class Meta:
        row_attrs = {"class": lambda record: "bus-child" * bool(record["process"].supervisor)}

    def render_process(self, value: Member) -> SafeString:
        where = gettext("%(host)s, pid %(pid)s") % {"host": value.host, "pid": value.pid}
        role = _ROLES.get(value.role, value.role)
        return format_html(
            '<b>{}</b> {}<span class="bus-aside">{}</span>', role, value.group, where
        )

    def render_status(self, record: dict[str, Any]) -> SafeString:
        said = markup.with_badge(record["process"].status, record["status"])
        return markup.with_aside(said, record["wear"])

    def render_jobs(self, record: dict[str, Any]) -> SafeString:
        member = record["process"]
        shown = markup.spaced(markup.words(JobId(n)) for n in member.current_jobs)
        more = "…" * (member.busy > len(member.current_jobs))
        return format_html("{}{}", shown or markup.DASH, more)


def _load(member: Member) -> SafeString:
    reserved = member.reserved and gettext("%(n)s reserved") % {"n": number(member.reserved)}
    return markup.with_aside(f"{number(member.busy)} / {number(member.threads)}", reserved)


def _pace(member: Member) -> SafeString:
    failing = member.failure_rate and gettext("%(n)s fail") % {"n": amount(member.failure_rate)}
    return markup.with_aside(None if member.job_rate is None else amount(member.job_rate), failing)


def _row(snapshot: Snapshot, members: fleet.Fleet, member: Member) -> dict[str, Any]:
    works, is_alive = member.role == "worker", member.status != "silent"
    return {
        "process": member,
        "actions": member,
        "status": members.describe(member),
        "wear": is_alive and conditions.wear(member, snapshot.age(member.started_at)),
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
    rows = [_row(snapshot, members, member) for member in shown.rows]
    table = ProcessTable(visit, shown.showing(rows))
    return Content("processes", {"processes": table})
