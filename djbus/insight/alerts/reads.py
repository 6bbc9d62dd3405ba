"""The alerts that are open or lately over, and how each destination fares."""

from typing import NamedTuple

from django.db.models import Count, Max, Q

from djbus import conf
from djbus.conf.alerts import Destination
from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment, Name, Phrase, number, say
from djbus.models import AlertWatch, Incident, Notice

_MOST_OPEN = 100
_MOST_RESOLVED = 5


class Standing(NamedTuple):
    destination: Destination
    # The number of alerts whose last try failed.
    failing: int
    phrase: Phrase


def incidents(snapshot: Snapshot) -> list[Incident]:
    """The open ones, and then the latest that are over."""
    told = Incident.objects.exclude(opened_at=None)
    with snapshot.planner_free():
        return [
            *told.filter(resolved_at=None).order_by("-opened_at", "key")[:_MOST_OPEN],
            *told.exclude(resolved_at=None).order_by("-resolved_at", "key")[:_MOST_RESOLVED],
        ]


def standings(snapshot: Snapshot) -> list[Standing]:
    failed = Q(failures__gt=0)
    figures = Notice.objects.values_list("destination").annotate(
        failing=Count("id", filter=failed),
        cause=Max("error", filter=failed),
        latest=Max("told_at"),
    )
    with snapshot.planner_free():
        by_key = {row[0]: row[1:] for row in figures}
    found = []
    for destination in conf.current().alerts.destinations:
        failing, error, told_at = by_key.get(destination.key, (0, "", None))
        if failing:
            pattern = ngettext(
                "%(n)s alert could not be sent to %(to)s, and will be tried again: %(error)s.",
                "%(n)s alerts could not be sent to %(to)s, and will be tried again: %(error)s.",
                failing,
            )
        elif told_at:
            pattern = _("Alerts go to %(to)s. The last was sent %(when)s.")
        else:
            pattern = _("Alerts go to %(to)s.")
        when = told_at and Moment(told_at, snapshot.now)
        phrase = say(pattern, n=number(failing), to=Name(str(destination)), error=error, when=when)
        found.append(Standing(destination, failing, phrase))
    return found


def last_look(snapshot: Snapshot) -> Moment | None:
    at = AlertWatch.objects.aggregate(at=Max("looked_at"))["at"]
    return Moment(at, snapshot.now) if at else None


def shape(snapshot: Snapshot) -> Shape:
    return {
        "looked_at": last_look(snapshot),
        "destinations": [
            {
                "name": str(one.destination),
                "kind": one.destination.kind,
                "failing": one.failing,
                "text": one.phrase,
            }
            for one in standings(snapshot)
        ],
        "items": [
            {
                "id": str(one.id),
                "code": one.code,
                "text": one.sentence,
                "facts": one.facts,
                "url": one.url,
                "resolved": one.resolved_at is not None,
                "began_at": Moment(one.began_at, snapshot.now),
                "resolved_at": one.resolved_at and Moment(one.resolved_at, snapshot.now),
            }
            for one in incidents(snapshot)
        ],
    }
