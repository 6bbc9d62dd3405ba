"""Applying an action to jobs, as `cancel`, `run-now`, `purge` and `dlq` do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from djbus import actions
from djbus.actions import JobAction
from djbus.cli import job_filters, queue_names, step_redrives
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, Parser, Subcommand, subcommand
from djbus.cli.terminal import Terminal
from djbus.insight import step_questions
from djbus.insight.base import inputs
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import listed
from djbus.insight.jobs import reads, refusals, selections
from djbus.insight.jobs import shapes as job_shapes
from djbus.insight.jobs.selections import Selection
from djbus.models import Activity
from djbus.operations import bulk
from djbus.tasks import ids

_MOST_IDS = 1000
_MOST_NAMED = 10


def declare(name: str, action: JobAction, text: str, under: Subcommand | None = None) -> Subcommand:
    """A subcommand that applies an action to jobs that are named, or that match filters."""
    arguments = partial(add_choice, action=action)
    return subcommand(name, text, arguments, under=under, confirms=True)(partial(perform, action))


def _parts(action: JobAction) -> tuple[JobAction, ...]:
    """`bus cancel` takes waiting and running jobs alike, though these are two actions."""
    return (action, actions.STOP) if action is actions.CANCEL else (action,)


def _states(action: JobAction) -> list[str]:
    return [state for part in _parts(action) for state in part.states]


def add_choice(parser: Parser, action: JobAction) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="These jobs. Or give filters.")
    parser.add_argument("--all", action="store_true", help="Every job that it applies to.")
    dead = "dead" in action.states
    job_filters.add(parser, dead=dead, states="" if dead else ", ".join(_states(action)))
    if action is actions.REDRIVE:
        step_redrives.add(parser)


def perform(
    action: JobAction,
    terminal: Terminal,
    options: Options,
    *,
    to: str | None = None,
    most: int | None = None,
) -> None:
    named: list[str] = getattr(options, "ids", [])
    has_state = getattr(options, "state", None) is not None
    is_filtered = set(job_filters.given(options)) - {"deliveries"} or has_state
    everything = getattr(options, "all", False)
    if named and (is_filtered or everything or most):
        raise Exit.USAGE.error("Ids name the jobs in full. Give no filter, --all or --most too.")
    if action is actions.REDRIVE and step_redrives.is_asked(options):
        if len(named) != 1:
            raise Exit.USAGE.error("--from-step and --skip-row are for one job. Give its id.")
        step_redrives.perform(terminal, options, inputs.identity(named[0]), to)
    elif named:
        _on_named(action, terminal, sorted({inputs.identity(one) for one in named}), to)
    elif is_filtered or everything:
        _on_matching(action, terminal, options, to, most)
    else:
        raise Exit.USAGE.error("Name the jobs: by their ids, by filters, or with --all.")


def _on_named(action: JobAction, terminal: Terminal, numbers: list[int], to: str | None) -> None:
    if len(numbers) > _MOST_IDS:
        raise Exit.USAGE.error(f"Give at most {_MOST_IDS:,} ids at once, or use filters.")
    with reading() as snapshot:
        states = {job.id: job.state for job in reads.load(snapshot, numbers)}
        steps = {
            step: fitting
            for step in _parts(action)
            if (fitting := [job for job in numbers if states.get(job) in step.states])
        }
        asked = [
            step_questions.before_jobs(
                snapshot, step, selections.of_ids(step.states, jobs), len(jobs)
            )
            for step, jobs in steps.items()
        ]
    if steps and action.destructive:
        terminal.confirm(" ".join(map(str, asked)))

    done, reached = [], 0
    for step, fitting in steps.items():
        entry = bulk.apply(step.name, [fitting], terminal.operator, queue=to)
        done.append(entry)
        reached += entry.facts["count"] if entry else 0
    terminal.report(*done, otherwise="Nothing was done.")
    if reached == len(numbers):
        return
    unfit = sorted(set(numbers).difference(*steps.values()))
    causes: list[object] = [
        f"The state of job {job} is {states[job]!r}, and {action.rule}."
        if job in states
        else ids.not_found(job)
        for job in unfit[:_MOST_NAMED]
    ]
    if rest := unfit[_MOST_NAMED:]:
        causes.append(f"Also passed over: {listed(rest[:100], more=len(rest) > 100)}.")
    if reached + len(unfit) < len(numbers):
        left = selections.of_ids(action.states, numbers)
        why = refusals.explain(action, left)
        if (
            action is actions.RUN_NOW
            and not (why or unfit)
            and (why := refusals.already_first(left))
        ):
            terminal.remark(None if reached else why)
            return
        causes.append(why or "Not every job was reached.")
    raise Exit.REFUSED.error("\n".join(map(str, causes)))


def _on_matching(
    action: JobAction, terminal: Terminal, options: Options, to: str | None, most: int | None
) -> None:
    allowed = ("all", *_states(action))
    tab = inputs.choice("state", job_filters.state(options), allowed)
    action = next((part for part in _parts(action) if tab in part.states), action)
    with reading() as snapshot:
        given = job_filters.given(options)
        selection = _selection(snapshot, action, tab, given)
        count = selection.count(snapshot)
        count = min(count, most or count)
        question = step_questions.before_jobs(snapshot, action, selection, count)
        with_deliveries = _selection(snapshot, action, tab, {**given, "deliveries": True})
        with snapshot.planner_free():
            spared = with_deliveries.jobs.filter(event__isnull=False).exists() and not (
                "dead" in allowed or {"deliveries", "batch"} & set(given)
            )
    entry: Activity | None = None
    if not count and "queue" in given:
        terminal.remark(queue_names.target(given["queue"]).warning)
    if count:
        terminal.confirm(question)
        with terminal.progress(str(action.label), count) as advance:
            # It reaches no more jobs than were agreed to, whatever has come to match since.
            batches = _counting(selection.in_batches(count), advance)
            by, scope = terminal.operator, selection.scope
            entry = bulk.apply(action.name, batches, by, scope=scope, queue=to, to_the_end=True)
    nothing = "Nothing was done." if count else "No job matches, so nothing was done."
    terminal.report(entry, otherwise=nothing)
    if count and action is actions.RUN_NOW:
        terminal.remark(refusals.explain(action, selection))
    if spared:
        terminal.remark("Deliveries of events match too, and were spared. Add --deliveries.")
    if count and action is actions.REDRIVE:
        unfit = refusals.explain(action, selection) if most is None else None
        if unfit or (entry and entry.facts.get("twins")):
            raise Exit.REFUSED.error(unfit or "Not every job was reached.")


def _selection(
    snapshot: Snapshot, action: JobAction, tab: str, given: dict[str, object]
) -> Selection:
    chosen = job_shapes.job_filter(snapshot, given, dead="dead" in action.states)
    return selections.of_filter(snapshot, action.states, tab, chosen, None)


def _counting(
    batches: Iterable[Sequence[int]], advance: Callable[[int], None]
) -> Iterator[Sequence[int]]:
    for batch in batches:
        yield batch
        advance(len(batch))
