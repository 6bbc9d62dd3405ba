"""Every subcommand, in the order of `bus --help`."""

from djbus.cli.activity import ACTIVITY
from djbus.cli.batches import BATCHES
from djbus.cli.deploy import DEPLOY
from djbus.cli.dlq import DLQ
from djbus.cli.doctor import DOCTOR
from djbus.cli.events import EVENTS, SUBSCRIBERS
from djbus.cli.job_actions import CANCEL, PURGE, RUN_NOW
from djbus.cli.jobs import JOBS, WHY
from djbus.cli.locks import LOCKS
from djbus.cli.mcp import MCP
from djbus.cli.pauses import PAUSE, RESUME
from djbus.cli.processes import PROCESSES
from djbus.cli.queues import QUEUES
from djbus.cli.recurring import RECURRING
from djbus.cli.reindex import REINDEX
from djbus.cli.show import SHOW
from djbus.cli.stats import STATS
from djbus.cli.status import STATUS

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
