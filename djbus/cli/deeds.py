"""The report of a write, in the words of its record under Activity."""

from djbus.cli.terminal import Terminal
from djbus.insight.base.shapes import Shape
from djbus.insight.base.wording import Phrase, say
from djbus.insight.health import shapes as health_shapes
from djbus.models import Activity


def report(terminal: Terminal, *entries: Activity | None, otherwise: Phrase | str = "") -> None:
    """`otherwise` is said if there was nothing to do."""
    done: list[Shape] = [health_shapes.deed(entry) for entry in entries if entry]
    text = say("%(text)s", text=" ".join(str(one["text"]) for one in done) or otherwise)
    terminal.answer({"text": text, "done": done}, lambda: terminal.say(text))
