"""A deployment of the test project, whose commands run as real processes."""

import os
import sys
from pathlib import Path
from textwrap import dedent

from django.conf import settings

from tests.support.commands import Command, Host
from tests.support.databases import default_database

ROOT = Path(__file__).parents[2]

# The suite starts hundreds of interpreters, and collecting garbage as each one imports and
# exits is a third of their cost. The threshold must stay above the objects that start-up makes.
MANAGE = """\
import atexit, gc

gc.set_threshold(500_000)
atexit.register(gc.freeze)

from django.core.management import execute_from_command_line

execute_from_command_line()
"""


class Site:
    """
    `Site(path, code={"shop/tasks.py": "..."}, env={"TZ": "Asia/Tokyo"}, DJBUS={"LEASE": 2})`

    `code` is written beside `manage.py`, where only this site can import it. `startup` is source
    that ends the settings module, so it runs in every process before Django is set up.
    """

    def __init__(self, path, *, code=None, env=None, startup="", **overrides):
        self.path = path
        self.commands = []
        self.env = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "site_settings",
            "PYTHONPATH": str(ROOT),
            **(env or {}),
        }
        # It would hide a banner that is never flushed.
        self.env.pop("PYTHONUNBUFFERED", None)
        # Hundreds of interpreters would each compile the package anew.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        values = {
            "DATABASES": {"default": default_database()},
            "LEDGER": settings.LEDGER,
            **overrides,
        }
        lines = ["import datetime", "from tests.project.settings import *"]
        lines += [f"{name} = {value!r}" for name, value in values.items()]
        module = "\n".join([*lines, dedent(startup)])
        for name, source in {"manage.py": MANAGE, "site_settings.py": module}.items():
            self.write(name, source)
        for name, source in (code or {}).items():
            self.write(name, dedent(source))

    def write(self, name, source):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(source, encoding="utf-8")

    def start(self, *arguments, kind=Command):
        """Starts `python` with these arguments."""
        files = self.path / f"command-{len(self.commands)}"
        argv = [sys.executable, *map(str, arguments)]
        self.commands.append(kind(argv, cwd=self.path, env=self.env, files=files))
        return self.commands[-1]

    def runbus(self, *flags):
        return self.start("manage.py", "runbus", *flags, kind=Host)

    def manage(self, *arguments, check=True):
        """Runs a management command to its end."""
        command = self.start("manage.py", *arguments)
        status = command.wait()
        assert status == 0 or not check, command.log
        return command

    def shell(self, source, check=True):
        return self.manage("shell", "-v", "0", "-c", dedent(source), check=check)

    def close(self):
        for command in self.commands:
            command.kill()
            # pytest shows this when the test has failed.
            print(command.transcript())
