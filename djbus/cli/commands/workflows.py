"""`batches`."""

from djbus import actions
from djbus.cli import lists
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal, Toned
from djbus.insight import questions
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import number
from djbus.insight.workflows import shapes
from djbus.operations import workflows

_HEADINGS = (">Id", "Status", ">Done", ">Jobs", ">Dead", "Created", "Name")


def _row(batch: Shape) -> list[object]:
    counts = f"{batch['percent']}%", number(batch["total"]), number(batch["dead"])
    return [batch["id"], lists.badge(batch["status"]), *counts, batch["created_at"], batch["name"]]


@subcommand(
    "batches",
    "List the batches, and show or cancel one.",
    argument("--state", f"One of: {', '.join(shapes.STATES)}.", default="all"),
    *lists.PAGING,
)
def batches(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = shapes.page(snapshot, options.state, lists.paging(options))
    lists.show(terminal, page, _HEADINGS, _row, "No batch matches.", notes=False)


def _print(terminal: Terminal, batch: Shape) -> None:
    terminal.say(Toned(f"Batch {batch['id']}", "strong"), lists.badge(batch["status"]))
    terminal.say(batch["reason"])
    terminal.say()
    counts = ("total", "pending", "succeeded", "dead", "dropped")
    found = {
        "Name": batch["name"],
        "Inside": batch["parent"],
        **{name.title(): number(batch[name]) for name in counts},
        **{name.title(): lists.when(batch[f"{name}_at"]) for name in ("created", "finished")},
    }
    for one in batch["callbacks"]:
        status = f"fired as job {one['job']}" if one["job"] else one["status"].replace("_", " ")
        found[one["kind"]] = f"{one['task']}, {status}"
    terminal.facts(found)
    if inner := batch["inner"]["items"]:
        terminal.say()
        terminal.table(_HEADINGS, map(_row, inner))
    if batch["inner"]["has_more"]:
        terminal.remark(f"These are the first {len(inner)} of its inner batches.")


@subcommand("show", "Show a batch, and what it waits for.", lists.ID, under=batches)
def _show(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        batch = shapes.one(snapshot, options.id)
    terminal.answer(batch, lambda: _print(terminal, batch))


@subcommand("cancel", "Cancel a batch's pending jobs.", lists.ID, under=batches, confirms=True)
def _cancel(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        batch = shapes.find(snapshot, options.id)
    if batch.pending:
        terminal.confirm(questions.before_cancelling(batch))
        with terminal.progress("Cancel", None):
            entry = workflows.cancel_batch(batch.id, terminal.operator)
        if entry:
            terminal.report(entry)
            return
    raise Exit.REFUSED.error(actions.BATCH_CANCEL.refusal)
