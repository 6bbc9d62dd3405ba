"""Waiting for the deploy tasks of this code.

The wait goes by this process's settings and revision. Early in a rollout the fleet is still on the
old revision, whose tasks have all succeeded, and that must not let a pipeline go on.
"""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.core.management.base import CommandError
from django.db import InterfaceError, OperationalError

from djbus import conf
from djbus.cli.exits import Exit
from djbus.cli.terminal import Terminal
from djbus.conf import revision as own_revision
from djbus.db.caller import Caller
from djbus.deploy import entries
from djbus.insight.base.reasons import Reason
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import duration, listed
from djbus.insight.entries import deploys
from djbus.insight.entries.deploys import EntryView

INTERVAL = 1.0
_BAR = 20
# Only an operator can move an entry on from these.
_HOPELESS = ("dead", "cancelled", "discarded", "expired", "disabled", "held")


class WaitResult(NamedTuple):
    revision: str
    entries: Sequence[EntryView]
    failure: CommandError | None


def wait(terminal: Terminal, timeout: float | None) -> WaitResult:
    definitions, revision = _definitions(), own_revision.name()
    if definitions and not revision:
        raise Exit.NO_DATABASE.error(
            'This code has no revision to wait for. Set DJBUS_REVISION or DJBUS["REVISION"] '
            "to what the new runbus has."
        )
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    with reading() as snapshot:
        views = deploys.of_revision(snapshot, revision, definitions)
    told: dict[str, object] = {}
    while owed := [view for view in views if view.status != "succeeded"]:
        if faulty := [view for view in owed if view.reason.code == "skipped"]:
            never = f"An entry can never fire: {faulty[0].reason}"
            return WaitResult(revision, views, Exit.NO_DATABASE.error(never))
        if stuck := [view for view in owed if view.status in _HOPELESS]:
            causes = "\n".join(map(_why_stuck, stuck))
            return WaitResult(revision, views, Exit.UNHEALTHY.error(causes))
        if (left := deadline - time.monotonic()) <= 0:
            keys, waited = listed([view.key for view in owed]), duration(timeout or 0)
            late = f"Still owed on revision {revision} after {waited}: {keys}."
            return WaitResult(revision, views, Exit.TIMED_OUT.error(late))
        if not told:
            terminal.remark(f"Waiting for the deploy tasks of revision {revision}.")
        for view in owed:
            news = f"{view.reason.code} {view.reason.facts.get('attempt')} {bar(view.reason)}"
            _tell(terminal, told, view.key, news, with_bar(view.reason))
        time.sleep(min(INTERVAL, left))
        try:
            with reading() as snapshot:
                views = deploys.of_revision(snapshot, revision, definitions)
            told.pop("The database failed", None)
        except (OperationalError, InterfaceError) as error:
            # A deploy is a likely time for a database or its pooler to restart.
            _tell(terminal, told, "The database failed", "", f"{str(error).strip()} Trying again.")
            Caller().connection.close()
    return WaitResult(revision, views, None)


def _why_stuck(view: EntryView) -> str:
    text, facts = f"{view.key} is {view.status}. {view.reason}", view.reason.facts
    if view.status == "dead" and facts.get("row"):
        redrive = f"manage.py bus redrive {facts['job']}"
        text += f" Mend the row and run `{redrive}`, or go on without it: `{redrive} --skip-row`."
    return text


def bar(reason: Reason) -> str:
    """It is empty unless the entry's job has said how far it is."""
    filled = _percent(reason) * _BAR // 100
    return f"[{'#' * filled:-<{_BAR}}]" if reason.facts.get("total") else ""


def with_bar(reason: Reason) -> str:
    return f"{drawn} {_percent(reason)}% {reason}" if (drawn := bar(reason)) else str(reason)


def _percent(reason: Reason) -> int:
    total = reason.facts.get("total")
    return min(max(int(100 * reason.facts["done"] / total), 0), 100) if total else 0


def _definitions() -> dict[str, Mapping[str, Any]]:
    faults: list[Any] = []
    declared = entries.read(conf.current().deploy_tasks, faults, [], outline=True)
    if faults:
        raise Exit.NO_DATABASE.error(f"An entry can never fire: {faults[0]}")
    return {one.key: one.definition for one in declared}


def _tell(terminal: Terminal, told: dict[str, object], about: str, code: str, text: object) -> None:
    if told.get(about) != code:
        told[about] = code
        terminal.remark(f"{about}: {text}")
