#!/usr/bin/env python3
"""Django's commands for the example shop, on the clone's development database."""

import os
import sys
from importlib.util import find_spec

NEEDED = ("django", "django_tasks", "psycopg", "whitenoise")


def move_to_virtual_environment() -> None:
    from scripts.environment import prepare

    python = prepare("example")
    if python.parent.parent.samefile(sys.prefix):
        sys.exit(f"{sys.prefix} lacks one of {', '.join(NEEDED)}. Delete it and try again.")
    os.execv(python, [python, *sys.argv])


def main() -> None:
    if not all(map(find_spec, NEEDED)):
        move_to_virtual_environment()

    from django.core.management import execute_from_command_line

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "example_project.settings")
    execute_from_command_line()


if __name__ == "__main__":
    main()
