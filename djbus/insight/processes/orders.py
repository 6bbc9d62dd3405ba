"""Whether an operator's order to a process can have an effect, and what is left after it."""

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Name, Phrase, duration, number, say
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Fleet, Member


def refusal(members: Fleet, member: Member, order: str) -> Phrase | None:
    """Say why the process cannot obey "quiet", "unquiet" or "stop"."""
    if member.status == "silent":
        pattern = _("Nothing was done: that process has had no heartbeat for %(time)s.")
        return say(pattern, time=duration(member.silent_for))
    if member.has_ended and order == "stop":
        return say(_("Nothing was done: that process has crashed. Its supervisor starts another."))
    supervisor = members.by_id.get(member.supervisor or "")
    is_held = supervisor and supervisor.command == "quiet"
    if order == "unquiet" and member.command is None and is_held:
        pattern = _("Nothing was done: it is quiet because its supervisor is. Resume %(process)s.")
        return say(pattern, process=Name(member.supervisor or ""))
    return None


def needless(member: Member, order: str) -> Phrase | None:
    """Say so if the process is as the order would have it."""
    if member.draining or member.command != {"quiet": "quiet", "unquiet": None}.get(order, ""):
        return None
    pattern = (
        _("%(process)s is already quiet.") if member.command else _("%(process)s was not quiet.")
    )
    return say(pattern, process=Name(member.id))


def outlook(snapshot: Snapshot, process: str, *, is_resumed: bool) -> Phrase | None:
    members = fleet.read(snapshot)
    if (member := members.by_id.get(process)) and member.silent_for > member.lease / 2:
        pattern = _("It has had no heartbeat for %(time)s, so it may never obey.")
        return say(pattern, time=duration(member.silent_for))
    n = sum(one.supervisor == process and one.command == "quiet" for one in members.workers)
    if not (n and is_resumed):
        return None
    pattern = ngettext(
        "%(n)s of its workers was made quiet by itself, and stays so.",
        "%(n)s of its workers were made quiet one by one, and stay so.",
        n,
    )
    return say(pattern, n=number(n))
