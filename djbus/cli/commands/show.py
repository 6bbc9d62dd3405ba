from django.utils import timezone

from djbus.cli import lists
from djbus.cli.frame import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal, Toned
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import Moment
from djbus.insight.jobs import shapes as job_shapes


def when(moment: Moment | None) -> str | None:
    if moment is None:
        return None
    local = timezone.localtime(moment.at) if timezone.is_aware(moment.at) else moment.at
    return f"{local:%Y-%m-%d %H:%M:%S %Z}".strip() + f" ({moment})"


def facts(terminal: Terminal, found: Shape) -> None:
    terminal.table(["", ""], ([Toned(name, "quiet"), one] for name, one in found.items() if one))


def section(terminal: Terminal, title: object, text: str | None) -> None:
    if text:
        terminal.say()
        terminal.say(Toned(title, "strong"))
        # Not wrapped, so that it can be copied.
        terminal.write("".join(f"  {line}\n" for line in text.rstrip("\n").split("\n")))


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
        "Enqueued": when(job["enqueued_at"]),
        "Due": when(job["run_at"]),
        **{name.title(): when(job[f"{name}_at"]) for name in ("started", "finished", "expires")},
    }
    facts(terminal, found)
    section(terminal, "Arguments", job["arguments"])
    section(terminal, "Result", job["result"])
    seen = set()
    for failure in job["failures"]["items"]:
        brief = f"{failure['error']}: {failure['message']}"
        text = brief if failure["traceback"] in seen else failure["traceback"] or brief
        section(terminal, f"{failure['summary']}, {failure['failed_at']}", text)
        seen.add(failure["traceback"])
    lists.say_place(terminal, job["failures"])


def _run(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        job = job_shapes.one(snapshot, options.id, lists.paging(options), with_payloads=True)
    terminal.answer(job, lambda: _print(terminal, job))


def arguments(parser: Parser) -> None:
    parser.add_argument("id", metavar="ID")
    lists.add_paging(parser)


SHOW = Subcommand("show", "Show a job, with its arguments, result and failures.", _run, arguments)
