"""The subcommands of `bus`, one topic to a file."""
