"""Runs every examination in turn. Only a fault in the settings or the database skips the rest."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import get_args

from djbus.conf.language import gettext as _
from djbus.insight.base.wording import Name, say
from djbus.insight.doctor import alerts, drift, installation, server, waiting
from djbus.insight.doctor.findings import Finding, Level

logger = logging.getLogger("djbus")

_EXAMINATIONS: dict[str, Callable[[], Iterable[Finding]]] = {
    "settings": installation.settings,
    "database": server.database,
    "listen": server.listening,
    "connections": server.connections,
    "clock": server.clock,
    "migrations": installation.migrations,
    "role": installation.role,
    "schema": drift.examine,
    "queues": waiting.queues,
    "tasks": waiting.tasks,
    "alerts": alerts.examine,
    "dead_tuples": server.dead_tuples,
    "bloat": server.bloat,
    "vacuum": server.vacuum_holders,
}
# After a finding with one of these codes, later examinations could only repeat it.
_FINAL = ("settings_unreadable", "not_postgresql", "unreachable", "not_migrated")


@dataclass(frozen=True)
class Report:
    findings: dict[str, list[Finding]]

    @property
    def level(self) -> Level:
        levels = (one.level for found in self.findings.values() for one in found)
        return max(levels, key=get_args(Level).index)


def examine() -> Report:
    """Run all examinations. One that raises becomes a finding."""
    findings: dict[str, list[Finding]] = {}
    blocker = None
    for name, examination in _EXAMINATIONS.items():
        if blocker:
            pattern = _("Not examined until the problem under %(name)s is mended.")
            findings[name] = [Finding("note", "skipped", say(pattern, name=blocker))]
            continue
        findings[name] = _run(name, examination)
        if any(one.code in _FINAL for one in findings[name]):
            blocker = Name(name)
    return Report(findings)


def _run(name: str, examination: Callable[[], Iterable[Finding]]) -> list[Finding]:
    found: list[Finding] = []
    try:
        found.extend(examination())
    # A project's module may exit as it is imported.
    except (Exception, SystemExit) as error:
        logger.debug("The examination of %s failed.", name, exc_info=True)
        found.append(_failure(error))
    return found


def _failure(error: BaseException) -> Finding:
    state = getattr(error.__cause__ or error, "sqlstate", None)
    remedy = {
        "55P03": _("A table is locked, as by a migration or VACUUM FULL. Let that end, or end it."),
        "42501": _("Grant this role what it lacks, or examine as the role that runbus uses."),
    }.get(state or "", _("Mend that, and run the doctor again."))
    cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    phrase = say(_("This could not be examined. %(cause)s"), cause=cause)
    return Finding("problem", "not_examined", phrase, say(remedy))
