import sys
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from djbus.cli import subcommands
from djbus.cli.commands import (
    alerts,
    database,
    enqueue,
    entries,
    events,
    fair_keys,
    health,
    jobs,
    limits,
    mcp,
    processes,
    publish,
    queues,
    tasks,
    workflows,
)
from djbus.cli.terminal import Terminal
from djbus.conf import language
from djbus.private_apis import stream_of

# `redrive` is a shorter way to say `dlq retry`.
_REDRIVE = next(replace(one, name="redrive") for one in jobs.dlq.below if one.name == "retry")
# In the order of `bus --help`.
_SUBCOMMANDS = [
    health.status,
    *(jobs.jobs, jobs.show, jobs.why, jobs.cancel, jobs.run_now),
    enqueue.enqueue,
    tasks.tasks,
    *(queues.queues, queues.pause, queues.resume, queues.purge),
    *(fair_keys.keys, fair_keys.set_weight),
    *(jobs.dlq, _REDRIVE),
    processes.processes,
    limits.locks,
    workflows.batches,
    *(events.events, publish.publish, events.subscribers),
    *(entries.deploy, entries.recurring),
    alerts.alerts,
    *(health.stats, health.activity, health.doctor),
    database.reindex,
    mcp.serve,
]


class Command(BaseCommand):
    help = "Look at djbus's jobs, queues and processes, and act on them."
    # No system check runs: this command is needed most when something is wrong, and checks
    # would import task code.
    requires_system_checks: list[str] = []
    stealth_options = ("stdin",)

    def add_arguments(self, parser: CommandParser) -> None:
        subcommands.register(parser, _SUBCOMMANDS)

    def handle(self, *args: Any, **options: Any) -> None:
        stdin = options.get("stdin") or sys.stdin
        # Django's wrappers would add line ends, and colour to all that goes to stderr.
        out, err = stream_of(self.stdout), stream_of(self.stderr)
        # Only the doctor's report is translated as a whole. Any other would be in two languages.
        is_translated = options["subcommand"] is health.doctor and not options.get("json")
        with nullcontext() if is_translated else language.english():
            subcommands.run(Terminal(stdin, out, err, options), options)
