"""Whether anyone hears of problems."""

from collections.abc import Iterator

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.insight.alerts import reads
from djbus.insight.base.wording import Name, say
from djbus.insight.doctor.findings import Finding, snapshot_with_timeouts


def examine() -> Iterator[Finding]:
    if not conf.current().alerts.destinations:
        advice = say(_("To hear of problems, set %(key)s."), key=Name('DJBUS["ALERTS"]'))
        yield Finding("ok", "no_alerts", say(_("No one is sent alerts.")) + advice)
        return
    with snapshot_with_timeouts() as snapshot:
        standings, incidents = reads.standings(snapshot), reads.incidents(snapshot)
    for one in standings:
        if one.failing:
            pattern = _("Mend the destination, and try it with %(command)s.")
            remedy = say(pattern, command=Name("manage.py bus alerts test"))
            yield Finding("problem", "alerts_failing", one.phrase, remedy)
        else:
            yield Finding("ok", "alerts", one.phrase)
    for incident in incidents:
        if incident.resolved_at is None:
            phrase = say(_("An alert is open: %(sentence)s"), sentence=incident.sentence)
            yield Finding("note", "alert_open", phrase)
