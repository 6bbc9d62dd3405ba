"""`publish`."""

from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal
from djbus.events import encoding
from djbus.exceptions import PayloadError
from djbus.insight import step_questions
from djbus.insight.base.snapshot import reading
from djbus.operations import edits, events


@subcommand(
    "publish",
    "Publish an event to its subscribers, and to the jobs that wait for it.",
    argument("topic", metavar="TOPIC"),
    argument("--payload", "Its payload. Without one, that is null.", metavar="JSON"),
    confirms=True,
)
def publish(terminal: Terminal, options: Options) -> None:
    topic = encoding.encode(options.topic).topic
    try:
        payload = None if options.payload is None else edits.read_payload(options.payload)
    except PayloadError as error:
        raise Exit.USAGE.error(f"--payload: {error}") from None
    with reading() as snapshot:
        question = step_questions.before_publishing(snapshot, [topic])
    terminal.confirm(question)
    terminal.report(events.publish(topic, payload, terminal.operator))
