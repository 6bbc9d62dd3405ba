"""`events` and `subscribers`."""

from djbus import actions
from djbus.cli import lists
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal, Toned
from djbus.insight import questions
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.events import shapes
from djbus.operations.events import retire


def _row(event: Shape) -> list[object]:
    states = ", ".join(f"{n} {state}" for state, n in event["states"].items())
    more = ", …" * (event["subscribers"] > event["states"].total())
    outcome = ", ".join(filter(None, [states + more, "woke a job" * event["woke_jobs"]]))
    return [event["id"], event["published_at"], event["topic"], outcome or "no subscriber"]


@subcommand(
    "events",
    "List published events, the newest first, and show one.",
    argument("--search", "An id, part of a topic, or a pattern.", metavar="TEXT"),
    *lists.PAGING,
)
def events(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = shapes.page(snapshot, options.search, lists.paging(options))
    headings = ("Id", "Published", "Topic", "Deliveries")
    lists.show(terminal, page, headings, _row, "No event matches.")


def _print(terminal: Terminal, event: Shape) -> None:
    terminal.say(Toned(f"Event {event['id']}", "strong"))
    when = lists.when(event["published_at"])
    terminal.facts(
        {"Topic": event["topic"], "Published": when, "Replay of": event["replayed_from"]}
    )
    terminal.section("Payload", event["payload"])
    terminal.section("Headers", None if event["headers"] == "{}" else event["headers"])
    terminal.say()
    lists.show(
        terminal,
        event["deliveries"],
        (">Job", "State", "Subscriber", "What happened"),
        lambda one: [one["job"], lists.badge(one["state"]), one["subscriber"], one["text"]],
        "No subscriber got it.",
    )
    terminal.section("Replays", "\n".join(map(str, event["replays"])))
    if event["woke"]["items"]:
        terminal.say()
        terminal.say(Toned("Jobs that it woke", "strong"))
        lists.show(
            terminal,
            event["woke"],
            (">Job", "State", "Task", "Reason"),
            lambda one: [one["job"], lists.badge(one["state"]), one["task"], one["text"]],
            "",
        )


@subcommand("show", "Show an event and its deliveries.", lists.ID, *lists.PAGING, under=events)
def _show(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        event = shapes.one(snapshot, options.id, lists.paging(options), with_payloads=True)
    terminal.answer(event, lambda: _print(terminal, event))


def _subscriber(one: Shape) -> list[object]:
    said = f"Takes {', '.join(one['patterns'])} in `{one['queue']}`. {one['text']}"
    return [one["name"], lists.badge(one["status"]), one["pending"], one["dead"], said]


@subcommand("subscribers", "List the subscribers, and retire one.", *lists.PAGING)
def subscribers(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = shapes.subscriber_page(snapshot, lists.paging(options))
    headings = ("Subscriber", "Status", ">Pending", ">Dead", "What is happening")
    lists.show(terminal, page, headings, _subscriber, "No subscriber is declared.")


@subcommand(
    "retire",
    "Stop new deliveries to a subscriber that no running code has.",
    argument("name", metavar="NAME"),
    under=subscribers,
    confirms=True,
)
def _retire(terminal: Terminal, options: Options) -> None:
    name = inputs.name("subscriber", options.name)
    terminal.confirm(questions.before(actions.RETIRE, name=name))
    terminal.report(retire(name, terminal.operator))
