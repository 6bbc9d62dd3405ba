"""The report of a write, in the words of its record under Activity."""

from djbus.cli.terminal import Terminal
from djbus.insight.shapes import Shape, health
from djbus.insight.wording import Phrase, say
from djbus.models import Activity


def report(terminal: Terminal, *entries: Activity | None, otherwise: Phrase | str = "") -> None:
    """`otherwise` is said if there was nothing to do."""
    done: list[Shape] = [health.deed(entry) for entry in entries if entry]
    text = say("%(text)s", text=" ".join(str(one["text"]) for one in done) or otherwise)
    terminal.answer({"text": text, "done": done}, lambda: terminal.say(text))
