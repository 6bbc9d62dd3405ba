"""`cancel`, `run-now` and `purge`, and what they share with `dlq retry` and `dlq discard`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from djbus.cli import deeds, job_filters, queue_names
from djbus.cli.exits import Exit
from djbus.cli.frame import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base import inputs
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import listed
from djbus.insight.jobs import reads as job_reads
from djbus.insight.jobs import refusals, selections
from djbus.insight.jobs.questions import ACTIONS
from djbus.insight.jobs.reads import WAITING
from djbus.insight.jobs.selections import Selection
from djbus.models import Activity
from djbus.operations import bulk
from djbus.tasks import ids

_MOST_IDS = 1000
_MOST_NAMED = 10
_HARMLESS = ("run_now", "redrive")
_RULES = {
    "cancel": "only a waiting or running job can be cancelled",
    "run_now": "only a ready, scheduled or retrying job can be run now",
    "redrive": "only a dead job can be redriven",
    "discard": "only a dead job can be discarded",
}


def add_choice(parser: Parser, states: Sequence[str]) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="These jobs. Or give filters.")
    parser.add_argument("--all", action="store_true", help="Every job that it applies to.")
    dead = "dead" in states
    job_filters.add(parser, dead=dead, states="" if dead else ", ".join(states))


def perform(
    action: str,
    terminal: Terminal,
    options: Options,
    *,
    to: str | None = None,
    most: int | None = None,
) -> None:
    named = getattr(options, "ids", ())
    is_filtered = set(job_filters.given(options)) - {"deliveries"} or _has_state(options)
    everything = getattr(options, "all", False)
    if named and (is_filtered or everything or most):
        raise Exit.USAGE.error("Ids name the jobs in full. Give no filter, --all or --most too.")
    if named:
        _on_named(action, terminal, sorted({inputs.identity(one) for one in named}), to)
    elif is_filtered or everything:
        _on_matching(action, terminal, options, to, most)
    else:
        raise Exit.USAGE.error("Name the jobs: by their ids, by filters, or with --all.")


def _has_state(options: Options) -> bool:
    return getattr(options, "state", None) is not None


def _question(snapshot: Snapshot, step: str, numbers: list[int]) -> str:
    selection = selections.of_ids(ACTIONS[step].states, map(str, numbers))
    title, consequence = ACTIONS[step].ask(snapshot, selection, len(numbers))
    return f"{title} {consequence}"


def _on_named(action: str, terminal: Terminal, numbers: list[int], to: str | None) -> None:
    if len(numbers) > _MOST_IDS:
        raise Exit.USAGE.error(f"Give at most {_MOST_IDS:,} ids at once, or use filters.")
    with reading() as snapshot:
        states = {job.id: job.state for job in job_reads.load(snapshot, numbers)}
        steps = {
            step: fitting
            for step in (("cancel", "stop") if action == "cancel" else (action,))
            if (fitting := [job for job in numbers if states.get(job) in ACTIONS[step].states])
        }
        asked = [_question(snapshot, step, fitting) for step, fitting in steps.items()]
    if steps and action not in _HARMLESS:
        terminal.confirm(" ".join(asked))

    done, reached = [], 0
    for step, fitting in steps.items():
        entry = bulk.apply(step, [fitting], terminal.operator, queue=to)
        done.append(entry)
        reached += entry.facts["count"] if entry else 0
    deeds.report(terminal, *done, otherwise="Nothing was done.")
    if reached == len(numbers):
        return
    unfit = sorted(set(numbers).difference(*steps.values()))
    causes: list[object] = [
        f"The state of job {job} is {states[job]!r}, and {_RULES[action]}."
        if job in states
        else ids.not_found(job)
        for job in unfit[:_MOST_NAMED]
    ]
    if rest := unfit[_MOST_NAMED:]:
        causes.append(f"Also passed over: {listed(rest[:100], more=len(rest) > 100)}.")
    if reached + len(unfit) < len(numbers):
        left = selections.of_ids(ACTIONS[action].states, map(str, numbers))
        causes.append(refusals.explain(action, left) or "Not every job was reached.")
    raise Exit.REFUSED.error("\n".join(map(str, causes)))


def _on_matching(
    action: str, terminal: Terminal, options: Options, to: str | None, most: int | None
) -> None:
    allowed = ("all", *ACTIONS[action].states, *(["running"] if action == "cancel" else []))
    tab = inputs.choice("state", job_filters.state(options), allowed)
    action = "stop" if tab == "running" else action
    with reading() as snapshot:
        given = job_filters.given(options)
        selection = _selection(snapshot, action, tab, given)
        count = selection.count(snapshot)
        count = min(count, most or count)
        title, consequence = ACTIONS[action].ask(snapshot, selection, count)
        with_deliveries = _selection(snapshot, action, tab, {**given, "deliveries": True})
        with snapshot.planner_free():
            spared = with_deliveries.jobs.filter(event__isnull=False).exists() and not (
                "dead" in allowed or {"deliveries", "batch"} & set(given)
            )
    entry: Activity | None = None
    if not count and "queue" in given and (doubt := queue_names.target(given["queue"]).doubt):
        terminal.remark(doubt)
    if count:
        terminal.confirm(f"{title} {consequence}")
        with terminal.progress(str(ACTIONS[action].label), count) as advance:
            # No more than were agreed to, whatever has come to match since.
            batches = _counting(selection.in_batches(count), advance)
            by, scope = terminal.operator, selection.scope
            entry = bulk.apply(action, batches, by, scope=scope, queue=to, to_the_end=True)
    deeds.report(terminal, entry, otherwise="No job matches, so nothing was done.")
    if spared:
        terminal.remark("Deliveries of events match too, and were spared. Add --deliveries.")
    if count and action == "redrive":
        unfit = refusals.explain(action, selection) if most is None else None
        if unfit or (entry and entry.facts.get("twins")):
            raise Exit.REFUSED.error(unfit or "Not every job was reached.")


def _selection(snapshot: Snapshot, action: str, tab: str, given: dict[str, object]) -> Selection:
    states = ACTIONS[action].states
    chosen = inputs.job_filter(snapshot, given, dead="dead" in states)
    return selections.of_filter(snapshot, states, tab, chosen, None)


def _counting(
    batches: Iterable[Sequence[int]], advance: Callable[[int], None]
) -> Iterator[Sequence[int]]:
    for batch in batches:
        yield batch
        advance(len(batch))


def _purge(terminal: Terminal, options: Options) -> None:
    inputs.name("queue", options.queue)
    perform("purge", terminal, options)


def _purge_arguments(parser: Parser) -> None:
    parser.add_argument("queue", metavar="QUEUE")
    job_filters.add(parser, states=", ".join(WAITING), without="queue")


CANCEL = Subcommand(
    "cancel",
    "Cancel waiting jobs, or have running ones stop.",
    partial(perform, "cancel"),
    partial(add_choice, states=(*WAITING, "running")),
    confirms=True,
)
RUN_NOW = Subcommand(
    "run-now",
    "Skip the delay of waiting jobs, and put them first in line.",
    partial(perform, "run_now"),
    partial(add_choice, states=ACTIONS["run_now"].states),
    confirms=True,
)
PURGE = Subcommand(
    "purge",
    "Discard the waiting jobs of a queue.",
    _purge,
    _purge_arguments,
    confirms=True,
)
