"""`jobs`, `show`, `why`, `dlq`, and the actions on jobs."""

from functools import partial

from djbus import actions
from djbus.cli import job_actions, job_filters, job_logs, lists, queue_names
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal, Toned
from djbus.conf.reading import attempts_limit
from djbus.insight.base import inputs
from djbus.insight.base.paging import Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import error_name, last_word
from djbus.insight.jobs import shapes

_HEADINGS = (">Id", "State", "Queue", ">Tries", "Task", "Reason")
_ANY = partial(job_filters.add, states=", ".join(shapes.STATES))
_DEAD = partial(job_filters.add, dead=True)


@subcommand("jobs", "List jobs, each with its reason.", _ANY, *lists.PAGING)
def jobs(terminal: Terminal, options: Options) -> None:
    _list(terminal, options, job_filters.state(options))


def _list(terminal: Terminal, options: Options, state: str) -> None:
    given, paging = job_filters.given(options), lists.paging(options)
    state = inputs.choice("state", state, shapes.STATES)
    page = _whole_page(state, given, paging)
    row = partial(_row, with_call="search" in page)
    lists.show(terminal, page, _HEADINGS, row, "No job matches.")
    if terminal.wants_json:
        return
    if "search" in page:
        terminal.remark(page["search"]["doubt"])
    elif (number := str(given.get("search", "")).strip()).isdecimal():
        terminal.remark(f"That looked for the id. For jobs with that value: --arg {number}")
    if page["deliveries_left_out"]:
        terminal.remark("Deliveries of events match too, and are left out. Add --deliveries.")
    if not page["items"] and "queue" in given:
        terminal.remark(queue_names.find(given["queue"]).warning)


def _whole_page(state: str, given: dict[str, object], paging: Paging) -> Shape:
    """A search goes on until it has filled the page or looked everywhere."""
    cursor = ""
    while True:
        with reading() as snapshot:
            asked = {**given, "cursor": cursor}
            page = shapes.page(snapshot, state, asked, paging, with_payloads=True)
        if not (cursor := page.get("search", {}).get("cursor")):
            return page


def _row(job: Shape, *, with_call: bool) -> list[object]:
    attempts = f"{job['attempts']}/{attempts_limit(job['max_attempts'])}"
    return [
        job["id"],
        lists.badge(job["state"]),
        job["queue"],
        attempts,
        job["call"] if with_call else job["task"],
        job["reason"],
    ]


@subcommand("why", "Say why a job is in its state, and what happens next.", lists.ID)
def why(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        found = shapes.why(snapshot, options.id)
    terminal.answer(found, lambda: terminal.say(found["reason"]))
    if found["state"] is None:
        raise Exit.UNHEALTHY.error(f"Job {found['id']} could not be read.")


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
        "Attempts": f"{job['attempts']} of {attempts_limit(job['max_attempts'])}",
        **{name.title(): job[name] for name in ("redrives", "batch", "parent", "topic", "process")},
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
    for edit in job["edits"]:
        terminal.section(f"{edit['text']} Before the edit", edit["before"] or "()")
    terminal.section("Result", job["result"])
    _print_steps(terminal, job["steps"])
    job_logs.show(terminal, job["logs"])
    seen = set()
    for failure in job["failures"]["items"]:
        brief = f"{error_name(failure['error'])}: {failure['message']}"
        text = brief if failure["traceback"] in seen else failure["traceback"] or brief
        aside = ", before progress gave the attempts back" * failure["before_progress"]
        terminal.section(f"{failure['summary']}, {failure['failed_at']}{aside}", text)
        seen.add(failure["traceback"])
    lists.say_place(terminal, job["failures"])


def _print_steps(terminal: Terminal, steps: Shape) -> None:
    lines = []
    for step in (items := steps["items"]):
        head = f"{step['number']}. {step['name']} ({step['kind']}), {step['started_at']}"
        lines.append(f"{'>' if step['current'] else ' '} {head}: {step['text']}")
        if step["error"]:
            lines.append(f"     {error_name(step['error'])}: {step['message'] or ''}")
        if step["result"] and not step["progress"]:
            lines.append(f"     {step['result']}")
        if step["result_cut"]:
            lines.append(f"     For more of its result: --step {step['number']}")
    if steps["running"]:
        lines.append(f"> {steps['running']}: Running.")
    terminal.section("Steps", "\n".join(lines))
    if items and len(items) < steps["total"]:
        place = f"{items[0]['number']:,} to {items[-1]['number']:,} of {steps['total']:,}"
        terminal.remark(f"Steps {place}. For others: --step N")


@subcommand(
    "show",
    "Show a job, with its arguments, result, steps, logs and failures.",
    lists.ID,
    argument("--step", "Show the steps around this one, and more of its result.", metavar="N"),
    *lists.PAGING,
)
def show(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        job = shapes.one(
            snapshot, options.id, lists.paging(options), with_payloads=True, step=options.step
        )
    terminal.answer(job, lambda: _print(terminal, job))


cancel = job_actions.declare(
    "cancel", actions.CANCEL, "Cancel waiting jobs, or have running ones stop."
)
run_now = job_actions.declare(
    "run-now", actions.RUN_NOW, "Skip the delay of waiting jobs, and put them first in line."
)


@subcommand(
    "dlq", "Sum up the dead jobs by task and error, and deal with them.", _DEAD, *lists.PAGING
)
def dlq(terminal: Terminal, options: Options) -> None:
    given, paging = job_filters.given(options), lists.paging(options)
    with reading() as snapshot:
        page = shapes.problems(snapshot, given, paging, with_payloads=True, to_the_end=True)
    headings = (">Jobs", "Task", "Error", "Newest", "Why they died")
    lists.show(
        terminal,
        page,
        headings,
        _problem_row,
        "No dead job matches." if given else "No job is dead.",
    )


def _problem_row(problem: Shape) -> list[object]:
    cause = f"{problem['cause']} {problem['message']}".strip()
    error = last_word(problem["error"])
    return [problem["jobs"], problem["task"], error, problem["newest_at"], cause]


@subcommand("list", "List dead jobs.", _DEAD, *lists.PAGING, under=dlq)
def _list_dead(terminal: Terminal, options: Options) -> None:
    _list(terminal, options, "dead")


dlq.below.append(show)


@subcommand(
    "retry",
    "Redrive dead jobs: each runs again, with all its attempts.",
    partial(job_actions.add_choice, action=actions.REDRIVE),
    argument("--to", "Move them to this queue.", metavar="QUEUE"),
    argument("--most", "At most this many, the oldest first.", metavar="N"),
    under=dlq,
    confirms=True,
)
def _retry(terminal: Terminal, options: Options) -> None:
    to, warning = (None, "") if options.to is None else queue_names.target(options.to)
    terminal.remark(warning)
    most = None if options.most is None else inputs.whole("value of --most", options.most, 10**9)
    job_actions.perform(actions.REDRIVE, terminal, options, to=to, most=most)


job_actions.declare("discard", actions.DISCARD, "Give up on dead jobs.", under=dlq)
