"""`jobs`, `show`, `why`, and the actions on waiting and running jobs."""

from djbus import actions
from djbus.cli import job_actions, job_filters, lists, queue_names
from djbus.cli.subcommands import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal, Toned
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import shapes
from djbus.insight.jobs import shapes as job_shapes

_HEADINGS = (">Id", "State", "Queue", ">Tries", "Task", "Reason")


def list_jobs(terminal: Terminal, options: Options, state: str | None = None) -> None:
    given, paging = job_filters.given(options), lists.paging(options)
    state = inputs.choice("state", state or job_filters.state(options), job_shapes.STATES)
    with reading() as snapshot:
        page = shapes.page(snapshot, state, given, paging, with_payloads=terminal.wants_json)
    lists.show(terminal, page, _HEADINGS, _row, "No job matches.")
    if terminal.wants_json:
        return
    if page["deliveries_left_out"]:
        terminal.remark("Deliveries of events match too, and are left out. Add --deliveries.")
    if (
        not page["items"]
        and "queue" in given
        and (warning := queue_names.find(given["queue"]).warning)
    ):
        terminal.remark(warning)


def _row(job: Shape) -> list[object]:
    state, attempts = lists.badge(job["state"]), f"{job['attempts']}/{job['max_attempts']}"
    return [job["id"], state, job["queue"], attempts, job["task"], job["reason"]]


def _arguments(parser: Parser) -> None:
    job_filters.add(parser, states=", ".join(job_shapes.STATES))
    lists.add_paging(parser)


def _why(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        found = shapes.why(snapshot, options.id)
    terminal.answer(found, lambda: terminal.say(found["reason"]))


def _pairs(mapping: Shape) -> str:
    return ", ".join(f"{key}={value}" for key, value in mapping.items())


def _print(terminal: Terminal, job: Shape) -> None:
    terminal.say(Toned(f"Job {job['id']}", "strong"), lists.badge(job["state"]))
    terminal.say(job["reason"])
    terminal.say()
    found = {
        "Task": job["task"],
        "Queue": job["queue"],
        "Priority": str(job["priority"]),
        "Attempts": f"{job['attempts']} of {job['max_attempts']}",
        **{name.title(): job[name] for name in ("redrives", "batch", "topic", "process")},
        **{name.title(): _pairs(job[name]) for name in ("labels", "keys", "origin")},
        "Enqueued": lists.when(job["enqueued_at"]),
        "Due": lists.when(job["run_at"]),
        **{
            name.title(): lists.when(job[f"{name}_at"])
            for name in ("started", "finished", "expires")
        },
    }
    terminal.facts(found)
    terminal.section("Arguments", job["arguments"])
    terminal.section("Result", job["result"])
    seen = set()
    for failure in job["failures"]["items"]:
        brief = f"{failure['error']}: {failure['message']}"
        text = brief if failure["traceback"] in seen else failure["traceback"] or brief
        terminal.section(f"{failure['summary']}, {failure['failed_at']}", text)
        seen.add(failure["traceback"])
    lists.say_place(terminal, job["failures"])


def _show(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        job = shapes.one(snapshot, options.id, lists.paging(options), with_payloads=True)
    terminal.answer(job, lambda: _print(terminal, job))


SHOW = Subcommand(
    "show", "Show a job, with its arguments, result and failures.", _show, lists.add_id_and_paging
)


SUBCOMMANDS = [
    Subcommand("jobs", "List jobs, each with its reason.", list_jobs, _arguments),
    SHOW,
    Subcommand("why", "Say why a job is in its state, and what happens next.", _why, lists.add_id),
    job_actions.subcommand(
        "cancel", actions.CANCEL, "Cancel waiting jobs, or have running ones stop."
    ),
    job_actions.subcommand(
        "run-now", actions.RUN_NOW, "Skip the delay of waiting jobs, and put them first in line."
    ),
]
