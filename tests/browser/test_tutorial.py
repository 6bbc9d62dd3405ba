"""The tutorial, from its own code blocks, in a new project with a real `runbus` and a browser."""

import os
import re
import shlex
import sys

import pytest
from playwright.sync_api import expect

from tests.docs.pages import DOCS, ROOT, blocks
from tests.support.commands import Command
from tests.support.databases import connect, filled_in
from tests.support.jobs import LEASE
from tests.support.waiting import PATIENCE, wait_for

pytestmark = pytest.mark.xdist_group("browser")

PAGE = DOCS / "tutorial.md"
PASSWORD = "correct horse"
PROGRAMS = {"python": [sys.executable], "django-admin": [sys.executable, "-m", "django"]}
# These settings give the test's database, and shorten the waits that a reader sits through.
QUICK = """\
import atexit, gc
gc.set_threshold(500_000)
atexit.register(gc.freeze)
from mysite.settings import *
{database}
DJBUS = {{**globals().get("DJBUS", {{}}), "LEASE": {lease}, "BACKOFF": 0.1}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
"""


class Reader:
    """Does what the tutorial's blocks say, in their order."""

    def __init__(self, path):
        self.path, self.commands, self.imports = path, [], ""
        self.left = blocks(PAGE, "python|sh")
        self.env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
        for name in ("DJANGO_SETTINGS_MODULE", "PYTHONDONTWRITEBYTECODE"):
            self.env.pop(name, None)

    def follow(self, count):
        for _ in range(count):
            block = self.left.pop(0)
            if block.startswith("# the shell"):
                self.run(["python", "manage.py", "shell", "-c", self.imports + block])
                self.imports += "".join(re.findall(r"^from .*\n", block, re.MULTILINE))
            elif named := re.match(r"# (\S+\.py)\n", block):
                with (self.path / named[1]).open("a") as file:
                    file.write(block)
            else:
                for line in block.splitlines():
                    self.run(shlex.split(line, comments=True))

    def run(self, words):
        env = {**self.env, "DJANGO_SUPERUSER_PASSWORD": PASSWORD}
        if "=" in words[0]:
            env.update([words.pop(0).split("=")])
        if words[0] in ("pip", "createdb"):
            return  # The test of the install covers the one, and a fixture does the other.
        if "createsuperuser" in words:
            words += ["--noinput", "--username=ana", "--email=ana@example.com"]
        if serves := "--serve" in words:
            words += ["0"]  # Port 8000 may be taken.
        files = self.path / f"command-{len(self.commands)}"
        command = Command([*PROGRAMS[words[0]], *words[1:]], cwd=self.path, env=env, files=files)
        self.commands.append(command)
        if serves:
            self.runbus = command
        else:
            assert command.wait() == 0, command.transcript()

    def sees(self, line):
        assert f"`{line}`" in PAGE.read_text()
        wait_for(lambda: line in self.runbus.output)


@pytest.fixture
def reader(empty_database, tmp_path):
    reader = Reader(tmp_path)
    yield reader
    for command in reader.commands:
        if command.status is None:
            command.stop()
        command.kill()
        print(command.transcript())


def test_new_user_gets_through_the_tutorial(empty_database, reader, browser):
    database = empty_database()
    reader.follow(4)
    (reader.path / "quick.py").write_text(QUICK.format(database=filled_in(database), lease=LEASE))
    reader.env["DJANGO_SETTINGS_MODULE"] = "quick"

    reader.follow(4)
    reader.sees("Sent a receipt to ana@example.com")

    reader.follow(1)
    wait_for(lambda: "Quit the server" in reader.runbus.output)
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.goto(re.search(r"dashboard +(\S+)", reader.runbus.output)[1])
        page.get_by_label("Username").fill("ana")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.get_by_label("Bus", exact=True).get_by_role("link", name="Dead jobs").click()
        expect(page.get_by_text("Order 2 has no address.").first).to_be_visible()
        reader.follow(1)
        page.get_by_role("button", name="Redrive job 2", exact=True).click()
        reader.sees("Sent a receipt to bo@example.com")

    reader.follow(2)
    reader.sees("2 orders so far")

    reader.follow(2)
    reader.runbus.stop()
    reader.follow(2)
    with connect(database) as session:
        references = session.execute("SELECT reference FROM shop_order ORDER BY id").fetchall()
    assert references == [("SHOP-0001",), ("SHOP-0002",)]
    assert reader.left == []
