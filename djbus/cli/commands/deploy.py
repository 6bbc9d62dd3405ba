from djbus.cli import lists
from djbus.cli.commands import deploy_wait, entries
from djbus.cli.exits import Exit
from djbus.cli.frame import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.conf import values
from djbus.insight.base import moments
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import RevisionName, listed
from djbus.insight.entries.shapes import deploy_entry, deploy_page

_HEADINGS = ("Key", "Status", "When", "Runs", "Reason")
_NONE = "No deploy task is declared."
_MOST_HOSTS = 6


def _arguments(parser: Parser) -> None:
    wait = "Return once the deploy tasks of this code's revision have succeeded."
    parser.add_argument("--wait", action="store_true", help=wait)
    parser.add_argument("--timeout", metavar="TIME", help="Give up after that: 90, 90s or 15m.")
    lists.add_paging(parser)


def _row(entry: Shape) -> list[object]:
    when = "every deploy" if entry["every_deploy"] else f"version {entry['version']}"
    error = f" Last error: {entry['message']}" if entry["message"] else ""
    status = lists.badge(entry["status"])
    return [entry["key"], status, when, entry["call"], f"{entry['reason']}{error}"]


def _seconds(typed: object) -> float:
    try:
        in_words = moments.span(str(typed))
        return values.duration(typed if in_words is None else in_words)
    except ValueError:
        advice = f"--timeout must be a duration such as 90, 90s or 15m, not {values.brief(typed)}."
        raise Exit.USAGE.error(advice) from None


def _wait(terminal: Terminal, options: Options) -> None:
    timeout = None if options.timeout is None else _seconds(options.timeout)
    ending = deploy_wait.wait(terminal, timeout)
    # The wait imports no task, so it does not know the arguments of a call.
    items = [
        deploy_entry(entry, with_payloads=False) | {"message": entry.error or None}
        for entry in ending.entries
    ]
    terminal.answer(
        {"revision": ending.revision, "succeeded": ending.failure is None, "items": items},
        lambda: (
            terminal.table(_HEADINGS, map(_row, items), notes=True)
            if items
            else terminal.say(_NONE)
        ),
    )
    if ending.failure:
        raise ending.failure


def _run(terminal: Terminal, options: Options) -> None:
    if options.wait:
        _wait(terminal, options)
        return
    if options.timeout is not None:
        raise Exit.USAGE.error("--timeout goes with --wait.")
    with reading() as snapshot:
        page = deploy_page(snapshot, lists.paging(options), with_payloads=True)
    if not terminal.wants_json:
        for live in page["revisions"]:
            name = RevisionName(live["name"] or "(none)")
            roles = ", ".join(f"{n} {role}" for role, n in sorted(live["processes"].items()))
            hosts = listed(live["hosts"][:_MOST_HOSTS], more=len(live["hosts"]) > _MOST_HOSTS)
            terminal.say("Revision", name, f"is live ({roles}) on", hosts)
    lists.show(terminal, page, _HEADINGS, _row, _NONE)


DEPLOY = Subcommand(
    "deploy",
    "List the deploy tasks, wait for them, or run, disable or enable one.",
    _run,
    _arguments,
    below=entries.below("deploy", "Run one now, without waiting for the rollout or other tasks."),
)
