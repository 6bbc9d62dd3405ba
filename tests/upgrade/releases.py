"""One project on one database, deployed with either the released djbus or this one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import django

from tests.support.commands import Command
from tests.support.sites import MANAGE

ROOT = Path(__file__).parents[2]
# The commit of the latest release.
RELEASED = "00a961d"


def install_released():
    """The Python of an environment that has the released commit, and nothing of this tree."""
    versions = f"{sys.version_info.major}.{sys.version_info.minor}-{django.__version__}"
    folder = ROOT / f".venv-released-{RELEASED}-{versions}"
    python = folder / "bin" / "python"
    if not (folder / ".installed").exists():
        commit = _run("git", "-C", ROOT, "rev-parse", "--verify", f"{RELEASED}^{{commit}}")
        _run(sys.executable, "-m", "venv", "--clear", "--without-pip", folder)
        wanted = [f"git+{ROOT.as_uri()}@{commit}", f"Django=={django.__version__}"]
        _run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *wanted)
        (folder / ".installed").touch()
    return python


def _run(*command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{command} failed. A shallow clone lacks it.\n{done.stderr}"
    return done.stdout.strip()


class Release:
    """Runs the management commands of `tests/upgrade/shop` in processes of their own."""

    def __init__(self, name, python, folder, databases, ledger, path=()):
        self.name, self._python, self._folder = name, python, folder
        self.commands = []
        folder.mkdir()
        (folder / "shop").symlink_to(Path(__file__).with_name("shop"))
        (folder / "ledger.py").symlink_to(ROOT / "tests/project/ledger.py")
        (folder / "manage.py").write_text(MANAGE)
        self._env = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "shop.settings",
            "DJBUS_REVISION": name,
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "SHOP_DATABASES": json.dumps(databases),
            "SHOP_LEDGER": str(ledger.path),
        }
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)

    def start(self, *arguments):
        argv = [str(self._python), "manage.py", *arguments]
        files = self._folder / f"command-{len(self.commands)}"
        self.commands.append(Command(argv, cwd=self._folder, env=self._env, files=files))
        return self.commands[-1]

    def manage(self, *arguments, check=True):
        command = self.start(*arguments)
        assert command.wait(120) == 0 or not check, command.log
        return command

    def call(self, expression):
        """Starts a process that evaluates this in `shop.work`."""
        return self.start("shell", "-v0", "-c", f"from shop.work import *; {expression}")

    def serve(self, name):
        """Starts a process that has the dashboard, and calls this function of `shop.journeys`."""
        code = f"from shop import journeys; journeys.{name}()"
        return self.start("shell", "-v0", "--settings", "shop.web_settings", "-c", code)

    def close(self):
        for command in self.commands:
            command.kill()
            # pytest shows this when the test has failed.
            print(self.name, command.transcript())
