"""`deploy` and `recurring`."""

from functools import partial

from djbus import actions
from djbus.cli import lists
from djbus.cli.commands import deploy_wait
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, Subcommand, argument, subcommand
from djbus.cli.terminal import Terminal
from djbus.conf import values
from djbus.insight import questions
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import Name, RevisionName, listed
from djbus.insight.entries import shapes
from djbus.operations import entries

_DEPLOY_HEADINGS = ("Key", "Status", "When", "Runs", "Reason")
_RECURRING_HEADINGS = ("Key", "Status", "Last run", "Runs", "Schedule")
_RUN_HEADINGS = ("When", "Key", ">Job", "State", "What happened")
_NO_DEPLOY_TASK = "No deploy task is declared."
_WAIT = "Return once the deploy tasks of this code's revision have succeeded."
_MOST_HOSTS = 6


def _key(kind: str, options: Options) -> str:
    with reading():
        return shapes.key_meant(kind, inputs.name("key", options.key))


def _run_now(kind: str, terminal: Terminal, options: Options) -> None:
    terminal.report(entries.run_now(kind, _key(kind, options), terminal.operator))


def _switch(kind: str, on: bool, terminal: Terminal, options: Options) -> None:
    key = _key(kind, options)
    refusal = actions.ALL[f"{kind}_{'enable' if on else 'disable'}"].refusal
    entry = entries.switch(kind, key, terminal.operator, on=on)
    terminal.report(entry, otherwise=questions.phrase(refusal, key=Name(key)))


def _retire(kind: str, terminal: Terminal, options: Options) -> None:
    key = _key(kind, options)
    terminal.confirm(questions.before(actions.ALL[f"{kind}_retire"], key=key))
    terminal.report(entries.retire(kind, key, terminal.operator))


def _runs(kind: str, terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = shapes.run_page(snapshot, kind, options.key, lists.paging(options))
    lists.show(terminal, page, _RUN_HEADINGS, _run_row, "No run is on record.")


def _run_row(run: Shape) -> list[object]:
    said = f"{run['trigger']}. {run['text']}"
    return [run["at"], run["key"], run["job"] or "-", lists.badge(run["state"]), said]


def _below(kind: str, about_run: str) -> list[Subcommand]:
    key = [argument("key", metavar="KEY")]
    of_runs = [
        argument("key", "Only those of this entry.", nargs="?", metavar="KEY"),
        *lists.PAGING,
    ]
    return [
        Subcommand("run", about_run, partial(_run_now, kind), key),
        Subcommand("runs", "List runs, the newest first.", partial(_runs, kind), of_runs),
        Subcommand("disable", "Keep one from firing.", partial(_switch, kind, False), key),
        Subcommand("enable", "Let one fire again.", partial(_switch, kind, True), key),
        Subcommand(
            "retire",
            "Remove one that no running code has.",
            partial(_retire, kind),
            key,
            confirms=True,
        ),
    ]


def _deploy_row(entry: Shape) -> list[object]:
    when = "every deploy" if entry["every_deploy"] else f"version {entry['version']}"
    error = f" Last error: {entry['message']}" if entry["message"] else ""
    status = lists.badge(entry["status"])
    return [
        entry["key"],
        status,
        when,
        entry["call"],
        deploy_wait.with_bar(entry["reason"]) + error,
    ]


def _seconds(typed: object) -> float:
    try:
        return values.duration(typed)
    except ValueError:
        advice = f"--timeout must be a duration such as 90, 90s or 15m, not {values.brief(typed)}."
        raise Exit.USAGE.error(advice) from None


def _wait(terminal: Terminal, options: Options) -> None:
    timeout = None if options.timeout is None else _seconds(options.timeout)
    result = deploy_wait.wait(terminal, timeout)
    # The wait imports no task, so it does not know the arguments of a call.
    items = [
        shapes.deploy_entry(entry, payloads_from=None) | {"message": entry.error or None}
        for entry in result.entries
    ]
    terminal.answer(
        {"revision": result.revision, "succeeded": result.failure is None, "items": items},
        lambda: (
            terminal.table(_DEPLOY_HEADINGS, map(_deploy_row, items), notes=True)
            if items
            else terminal.say(_NO_DEPLOY_TASK)
        ),
    )
    if result.failure:
        raise result.failure


@subcommand(
    "deploy",
    "List the deploy tasks, wait for them, or run, disable or enable one.",
    argument("--wait", _WAIT, action="store_true"),
    argument("--timeout", "Give up after that: 90, 90s or 15m.", metavar="TIME"),
    *lists.PAGING,
    below=_below("deploy", "Run one now, without waiting for the rollout or other tasks."),
)
def deploy(terminal: Terminal, options: Options) -> None:
    if options.wait:
        _wait(terminal, options)
        return
    if options.timeout is not None:
        raise Exit.USAGE.error("--timeout goes with --wait.")
    with reading() as snapshot:
        page = shapes.deploy_page(snapshot, lists.paging(options), with_payloads=True)
    if not terminal.wants_json:
        for live in page["revisions"]:
            name = RevisionName(live["name"] or "(none)")
            roles = ", ".join(f"{n} {role}" for role, n in sorted(live["processes"].items()))
            hosts = listed(live["hosts"][:_MOST_HOSTS], more=len(live["hosts"]) > _MOST_HOSTS)
            terminal.say("Revision", name, f"is live ({roles}) on", hosts)
    lists.show(terminal, page, _DEPLOY_HEADINGS, _deploy_row, _NO_DEPLOY_TASK)


def _recurring_row(entry: Shape) -> list[object]:
    last = entry["last_run"]
    error = f" Last error: {entry['message']}" if entry["message"] else ""
    return [
        entry["key"],
        lists.badge(entry["status"]),
        f"{last['state']}, {last['at']}" if last else "-",
        entry["call"],
        f"{entry['schedule']}. {entry['reason']}{error}",
    ]


@subcommand(
    "recurring",
    "List the recurring tasks, and run, disable or enable one.",
    argument("--search", "Part of a key.", metavar="TEXT"),
    *lists.PAGING,
    below=_below("recurring", "Make one extra job now. The schedule stays as it is."),
)
def recurring(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = shapes.recurring_page(
            snapshot, options.search, lists.paging(options), with_payloads=True
        )
    none = "No recurring task can fire." if page["faulty"] else "No recurring task is declared."
    none = "No recurring task matches." if options.search else none
    lists.show(terminal, page, _RECURRING_HEADINGS, _recurring_row, none)
    for faulty in page["faulty"]:
        terminal.remark(str(faulty["text"]))
    if lacking := page["not_yet_declared"]:
        terminal.remark(f"No runbus has declared these yet: {', '.join(lacking)}. Restart runbus.")
