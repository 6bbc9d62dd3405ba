"""`keys` and `set-weight`: the fair keys of a queue."""

from djbus import actions
from djbus.cli import lists, queue_names
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal
from djbus.insight import questions
from djbus.insight.base import privacy
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import KeyName, exactly
from djbus.insight.jobs import fair_key_list
from djbus.limits.kinds import read_weight
from djbus.operations import fair_keys

_HEADINGS = ("Key", ">Ready", ">Blocked", ">Oldest", ">Weight", ">Share", "Note")


def _row(key: Shape) -> list[object]:
    name = "(no key)" if key["key"] is None else key["key"]
    weight = exactly(key["weight"]) if key["weight"] else "-"
    share = "-" if key["recent_share"] is None else f"{key['recent_share']:.1%}"
    notes = [key["text"], key["weight_is_set"] and "An operator set its weight."]
    note = " ".join(str(one) for one in notes if one)
    waited = lists.span(key["oldest_wait_seconds"])
    return [name, key["ready"], key["blocked"], waited, weight, share, note]


@subcommand(
    "keys",
    "List the fair keys of a queue, with their backlogs and shares.",
    argument("queue", metavar="QUEUE"),
    argument("--search", "Part of a key.", metavar="TEXT"),
    *lists.PAGING,
)
def keys(terminal: Terminal, options: Options) -> None:
    queue, warning = queue_names.find(options.queue)
    with reading() as snapshot:
        page = fair_key_list.shape(snapshot, queue, options.search, lists.paging(options))
    none = "No ready, blocked or recent job of this queue has a fair key."
    lists.show(terminal, page, _HEADINGS, _row, "No key matches." if options.search else none)
    terminal.remark(warning)


@subcommand(
    "set-weight",
    "Change the weight of a fair key, in every queue.",
    argument("key", metavar="KEY"),
    argument("weight", "From 0.001 to 1000000.", nargs="?", metavar="WEIGHT"),
    argument("--reset", "Put back the weight that its jobs have.", action="store_true"),
)
def set_weight(terminal: Terminal, options: Options) -> None:
    if (options.weight is not None) == options.reset:
        raise Exit.USAGE.error("Give a weight or --reset, but not both.")
    try:
        weight = None if options.reset else read_weight(options.weight)
    except ValueError as error:
        raise Exit.USAGE.error(f"The weight {error}.") from None
    name = fair_keys.meant(options.key)
    terminal.report(
        fair_keys.set_weight_on_record(name, weight, terminal.operator),
        otherwise=questions.phrase(actions.SET_WEIGHT.refusal, key=KeyName(privacy.key(name))),
    )
