"""A job that runs a management command, shown as a terminal would show it."""

import json
import shlex

from djbus.insight.jobs import payloads
from djbus.tasks.commands import run_command
from djbus.tasks.serialization.errors import storable


def _parts(task: str, payload: str) -> tuple[list[str], object] | None:
    """Split a command's call into words, with secrets hidden, and keywords. Others give None."""
    if task != run_command.module_path:
        return None
    try:
        words, options = json.loads(payload)
        return payloads.command_line([str(word) for word in words]), options
    except (ValueError, TypeError, RecursionError):
        return None


def arguments(task: str, payload: str, longest: int = payloads.LONGEST_SHOWN) -> str:
    """Show any job's arguments. Those of a command are shown as its command line."""
    if (parts := _parts(task, payload)) is None:
        return payloads.arguments(payload, longest)
    words, options = parts
    named = payloads.arguments(json.dumps([[], options]), longest)
    return storable(f"manage.py {shlex.join(words)} {named}".strip(), longest)


def result(task: str, text: str | None, longest: int = payloads.LONGEST_SHOWN) -> str:
    """Show any job's result. That of a command is shown as its output."""
    if task == run_command.module_path and text and text.startswith('"'):
        return storable(json.loads(text), longest)
    return payloads.result(text, longest)


def editable(task: str, payload: str) -> str:
    parts = _parts(task, payload)
    return payloads.editable(json.dumps(parts) if parts else payload)
