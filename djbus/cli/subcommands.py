"""Every subcommand, in the order of `bus --help`."""

from djbus.cli.status import STATUS

SUBCOMMANDS = [
    STATUS,
]
