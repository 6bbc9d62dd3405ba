"""The exit codes, and the way to end with one."""

from enum import IntEnum

from django.core.management.base import CommandError


class Exit(IntEnum):
    # No such job, the wrong state, or a question that was not answered with yes.
    REFUSED = 1
    # What argparse exits with, too.
    USAGE = 2
    # The answer was printed, and it is bad news.
    UNHEALTHY = 3
    NO_DATABASE = 4
    TIMED_OUT = 5
    INTERRUPTED = 130

    def error(self, message: object) -> CommandError:
        """`raise Exit.UNHEALTHY.error("The bus is stalled.")`. The message goes to stderr."""
        return CommandError(str(message), returncode=int(self))
