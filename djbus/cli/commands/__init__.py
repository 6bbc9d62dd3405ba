"""The subcommands of `manage.py bus`, in one module for each topic of `insight`."""
