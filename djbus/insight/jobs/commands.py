"""A job that runs a management command, shown as a terminal would show it."""

import json
import shlex
import sys

from djbus.insight.jobs import payloads
from djbus.insight.jobs.reads import JobView
from djbus.tasks.commands import run_command
from djbus.tasks.serialization import redaction
from djbus.tasks.serialization.errors import storable
from djbus.tasks.serialization.secret_arguments import SecretArguments


def _parts(task: str, payload: str) -> tuple[list[str], object] | None:
    """Split a command's call into words, with secrets hidden, and keywords. Others give None."""
    if task != run_command.module_path:
        return None
    try:
        words, options = json.loads(payload)
        return redaction.command_line([str(word) for word in words]), options
    except (ValueError, TypeError, RecursionError):
        return None


def without_secrets(task: str, payload: str) -> str:
    """Any job's payload, with the values of a command's secret options hidden."""
    parts = _parts(task, payload)
    return json.dumps(parts) if parts else payload


def arguments(
    task: str, payload: str, secret: SecretArguments, longest: int = payloads.LONGEST_SHOWN
) -> str:
    """Show any job's arguments. Those of a command are shown as its command line."""
    if (parts := _parts(task, payload)) is None:
        return payloads.arguments(payload, secret, longest)
    words, options = parts
    named = payloads.arguments(json.dumps([[], options]), secret, longest)
    return storable(f"manage.py {shlex.join(words)} {named}".strip(), longest)


def arguments_of(job: JobView, longest: int = payloads.LONGEST_SHOWN) -> str:
    return arguments(job.task, job.payload or "", job.scrub.secret, longest)


def result(job: JobView, longest: int = payloads.LONGEST_SHOWN) -> str:
    """Show any job's result. That of a command is shown as its output."""
    if job.task == run_command.module_path and job.result and job.result.startswith('"'):
        text = json.loads(job.result)
    else:
        text = payloads.result(job.result, sys.maxsize)
    return storable(job.scrub(text), longest)


def output(job: JobView) -> str:
    """What a command printed, as far as its result shows it. Other jobs give nothing."""
    return result(job) if job.task == run_command.module_path and job.result else ""


def editable(job: JobView) -> str:
    return payloads.editable(without_secrets(job.task, job.payload or ""), job.scrub.secret)
