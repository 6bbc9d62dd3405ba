"""`alerts`: what people have been told, and ways to tell them from a shell."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from uuid import uuid4

from djbus import conf
from djbus.cli import lists
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, subcommand
from djbus.cli.terminal import Terminal, Toned
from djbus.conf.alerts import Destination
from djbus.insight.alerts import reads
from djbus.insight.base.reasons import finding
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import say
from djbus.models import Incident

_NOBODY = 'No one is sent alerts. Set DJBUS["ALERTS"], or ADMINS with DEBUG off.'


def _destinations() -> tuple[Destination, ...]:
    if found := conf.current().alerts.destinations:
        return found
    raise Exit.REFUSED.error(_NOBODY)


def _row(item: Shape) -> list[object]:
    state = Toned("resolved", "quiet") if item["resolved"] else Toned("open", "bad")
    return [state, item["began_at"], item["code"], item["text"]]


def _list(terminal: Terminal) -> Shape:
    with reading() as snapshot:
        found = reads.shape(snapshot)

    def show() -> None:
        if found["items"]:
            terminal.table(("State", "Began", "Code", "Problem"), map(_row, found["items"]))
        else:
            terminal.say("No alert is open.")
        terminal.say()
        for sentence in [one["text"] for one in found["destinations"]] or [_NOBODY]:
            terminal.say(sentence)
        if found["looked_at"]:
            terminal.say("Last look for problems:", lists.when(found["looked_at"]))

    terminal.answer(found, show)
    return found


@subcommand("alerts", "List open alerts, and say how each destination fares.")
def alerts(terminal: Terminal, options: Options) -> None:
    _list(terminal)


@subcommand("test", "Send a test alert to every destination.", under=alerts)
def send_test(terminal: Terminal, options: Options) -> None:
    from djbus.alerts import drafting, sending

    destinations = _destinations()
    reason = finding("ok", "test", say("This is a test of djbus's alerts. Nothing is wrong."))
    alert = replace(drafting.of_reason(reason), id=str(uuid4()))
    with ThreadPoolExecutor(len(destinations)) as threads:
        errors = list(threads.map(lambda one: sending.Sender(one).attempt(alert), destinations))
    items, rows = [], []
    for one, error in zip(destinations, errors, strict=True):
        cause = sending.cause_of(error) if error else None
        if error and one.kind != "webhook" and str(error):
            cause = f"{cause}: {error}"
        items.append({"destination": str(one), "sent": not error, "error": cause})
        rows.append([Toned("failed", "bad") if error else Toned("sent", "good"), one, cause or ""])
    terminal.answer({"items": items}, lambda: terminal.grid(rows))
    if any(errors):
        raise Exit.UNHEALTHY.error("The test alert did not reach every destination.")


@subcommand("check", "Look for problems and send what is owed, with no runbus.", under=alerts)
def check(terminal: Terminal, options: Options) -> None:
    from djbus.alerts import incidents
    from djbus.alerts.watch import Watch

    _destinations()
    incidents.look()
    if Incident.objects.filter(opened_at=None).exists():
        time.sleep(incidents.Pace.current().look)
        incidents.look()
    incidents.prune()
    watch = Watch()
    watch.send()
    watch.join()
    if any(one["failing"] for one in _list(terminal)["destinations"]):
        raise Exit.UNHEALTHY.error("Some alerts could not be sent.")
