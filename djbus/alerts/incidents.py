"""Keeping one `Incident` for each problem, whichever scheduler finds it."""

import hashlib
import logging
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models.functions import Now

from djbus import conf
from djbus.alerts import drafting
from djbus.alerts.alert import Alert
from djbus.conf.clock import utc
from djbus.insight.alerts import problems
from djbus.insight.base.snapshot import reading
from djbus.models import AlertWatch, Incident, Notice
from djbus.signals import alert_changed
from djbus.tasks.reporting import job_signals

logger = logging.getLogger("djbus")
KEEP = timedelta(days=7)


@dataclass(frozen=True)
class Pace:
    """The seconds between looks, and those that a problem which came back must stay away."""

    look: float
    calm: float

    @classmethod
    def current(cls) -> "Pace":
        settings = conf.current()
        calm = min(settings.alerts.repeat or 3600, 3600)
        return cls(max(min(settings.lease / 2, calm / 2, 10), 0.25), calm)

    def quiet(self, incident: Incident) -> float:
        """How long the problem must be absent before it is called over."""
        return max(self.look * 1.8, self.calm if incident.is_relapse else 0)


def _watch_key() -> str:
    keys = sorted(one.key for one in conf.current().alerts.destinations)
    return hashlib.sha256(" ".join(keys).encode()).hexdigest()[:16]


def take_turn() -> bool:
    """Whether this process is the one to look now. If it dies, the turn passes on by itself."""
    until = Now() + timedelta(seconds=Pace.current().look * 3)
    watch = AlertWatch.objects.filter(key=_watch_key())
    if watch.filter(due_at__lte=Now()).update(due_at=until):
        return True
    return AlertWatch.objects.get_or_create(key=_watch_key(), defaults={"due_at": until})[1]


def look(*, only_deaths: bool = False) -> bool:
    """Bring the incidents into line with the problems that there are now. True if all is well."""
    with reading() as snapshot:
        now = utc(snapshot.now)
        known = dict(Incident.objects.filter(resolved_at=None).values_list("key", "opened_at"))
        told = {key for key, opened_at in known.items() if opened_at}
        found = problems.read(snapshot, told, only_deaths=only_deaths)
        drafts = {key: drafting.of_reason(reason) for key, reason in found.reasons.items()}
    pace, stamp = Pace.current(), snapshot.now
    mine = AlertWatch(key=_watch_key(), due_at=stamp)
    with transaction.atomic(conf.current().database):
        AlertWatch.objects.bulk_create([mine], ignore_conflicts=True)
        watches = list(AlertWatch.objects.select_for_update().order_by("key"))
        # A look that took long must not undo a later one.
        if all(one.looked_at is None or utc(one.looked_at) <= now for one in watches):
            lasting = _update(drafts, found, stamp, pace) if drafts or known else []
            _address(lasting)
        due_at = stamp + timedelta(seconds=pace.look * 0.9)
        AlertWatch.objects.filter(key=mine.key).update(looked_at=stamp, due_at=due_at)
    return not (drafts or known)


def _update(
    drafts: dict[str, Alert], found: problems.Findings, now: datetime, pace: Pace
) -> list[Incident]:
    """Give the open incidents whose problems were found."""
    stored = {one.key: one for one in Incident.objects.filter(resolved_at=None)}
    for key, incident in stored.items():
        if key not in drafts and found.rules_out(incident.code):
            _note_absent(incident, now, pace)
    lasting = []
    for key, draft in drafts.items():
        incident = stored.get(key) or Incident(key=key, code=draft.code, began_at=now, seen_at=now)
        _note_present(incident, draft, now, pace)
        lasting += [incident] if incident.opened_at else []
    return lasting


def _seconds(since: datetime, now: datetime) -> float:
    return (utc(now) - utc(since)).total_seconds()


def _note_present(incident: Incident, draft: Alert, now: datetime, pace: Pace) -> None:
    if incident.opened_at is None and _seconds(incident.seen_at, now) > pace.look * 3 + 5:
        # No one looked in between, so what was seen as one fleet stopped may have ended since.
        incident.began_at = now
    incident.facts, incident.sentence, incident.url = draft.facts, draft.sentence, draft.url
    incident.seen_at, incident.absent_since = now, None
    # A restart causes most other problems for a moment, so it takes two looks to open one.
    has_lasted = _seconds(incident.began_at, now) >= pace.look * 0.9
    if incident.opened_at is None and (has_lasted or incident.code in problems.DEATHS):
        lately = now - timedelta(seconds=pace.calm)
        earlier = Incident.objects.filter(key=incident.key, resolved_at__gt=lately)
        incident.opened_at, incident.is_relapse = now, earlier.exists()
        _announce(incident)
    incident.save(using=conf.current().database)


def _note_absent(incident: Incident, now: datetime, pace: Pace) -> None:
    if incident.opened_at is None:
        incident.delete(using=conf.current().database)
        return
    incident.absent_since = incident.absent_since or now
    if _seconds(incident.absent_since, now) >= pace.quiet(incident):
        incident.resolved_at = now
        _announce(incident)
    incident.save(using=conf.current().database)


def _address(lasting: list[Incident]) -> None:
    settings = conf.current().alerts
    notices = [
        Notice(incident_id=incident.id, destination=destination.key)
        for incident in lasting
        if incident.code not in settings.ignore
        for destination in settings.destinations
    ]
    Notice.objects.bulk_create(notices, ignore_conflicts=True)


def _announce(incident: Incident) -> None:
    alert = as_alert(incident, resolved=incident.resolved_at is not None)
    job_signals.at_commit(lambda: logger.info("Alert: %s", str(alert)))
    job_signals.send_about(f"the alert {alert.code}", alert_changed, alert=alert)


def as_alert(incident: Incident, *, resolved: bool, repeated: bool = False) -> Alert:
    told = (incident.code, incident.facts, incident.url)
    return Alert(*told, resolved, incident.sentence, repeated, str(incident.id))


def prune() -> None:
    Incident.objects.filter(resolved_at__lt=Now() - KEEP).delete()
    AlertWatch.objects.filter(due_at__lt=Now() - KEEP).delete()
