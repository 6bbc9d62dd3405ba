"""Every subcommand, in the order of `bus --help`."""

from djbus.cli.commands.activity import ACTIVITY
from djbus.cli.commands.batches import BATCHES
from djbus.cli.commands.deploy import DEPLOY
from djbus.cli.commands.dlq import DLQ
from djbus.cli.commands.doctor import DOCTOR
from djbus.cli.commands.events import EVENTS, SUBSCRIBERS
from djbus.cli.commands.job_actions import CANCEL, PURGE, RUN_NOW
from djbus.cli.commands.jobs import JOBS, WHY
from djbus.cli.commands.locks import LOCKS
from djbus.cli.commands.mcp import MCP
from djbus.cli.commands.pauses import PAUSE, RESUME
from djbus.cli.commands.processes import PROCESSES
from djbus.cli.commands.queues import QUEUES
from djbus.cli.commands.recurring import RECURRING
from djbus.cli.commands.reindex import REINDEX
from djbus.cli.commands.show import SHOW
from djbus.cli.commands.stats import STATS
from djbus.cli.commands.status import STATUS

SUBCOMMANDS = [
    STATUS,
    JOBS,
    SHOW,
    WHY,
    CANCEL,
    RUN_NOW,
    QUEUES,
    PAUSE,
    RESUME,
    PURGE,
    DLQ,
    PROCESSES,
    LOCKS,
    BATCHES,
    EVENTS,
    SUBSCRIBERS,
    DEPLOY,
    RECURRING,
    STATS,
    ACTIVITY,
    DOCTOR,
    REINDEX,
    MCP,
]
