"""Everything but `runbus` works without what Windows lacks."""

WINDOWS = """
import os, select, selectors, signal, socket, sys
# Python's own modules choose their ways as they are imported, by the name of the platform.
import asyncio, getpass, multiprocessing, subprocess, uuid

for module, names in {
    select: "poll epoll POLLIN",
    selectors: "PollSelector EpollSelector",
    os: "fork register_at_fork getuid killpg setsid getpgid",
    signal: "SIGHUP SIGKILL SIGUSR1 SIGUSR2 SIGALRM SIGPIPE SIGCHLD pthread_sigmask setitimer",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
selectors.DefaultSelector = selectors.SelectSelector
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
"""

USE_EVERYTHING = """
import asyncio
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.test import AsyncClient, Client
from django.test.utils import setup_test_environment
from django.urls import reverse

import djbus
from djbus import testing
from djbus.dashboard.sections import PAGES
from tests.project.tasks import noop

for name in djbus.__all__:
    getattr(djbus, name)
try:
    call_command("runbus")
except CommandError as error:
    print(error)

setup_test_environment()
job = noop.enqueue()
djbus.publish("windows.opened", 1)
testing.advance("1s")
assert testing.drain() == 1
later = noop.using(timeout=60).enqueue()
call_command("runbus", "--burst")
assert djbus.wait(later).status == "SUCCESSFUL"

for command in (["status"], ["doctor"], ["why", job.id], ["pause", "default"]):
    try:
        call_command("bus", *command)
    except CommandError as error:
        assert error.returncode == 3, error

client = Client()
client.force_login(User.objects.create_superuser("ana"))
for page in PAGES:
    assert client.get(reverse(f"djbus:{page}")).status_code == 200, page

news = djbus.stream("news")

async def watch(url):
    response = await AsyncClient().get(url)
    async for chunk in response.streaming_content:
        if b"live" in chunk:
            break
        await news.asend("live")

asyncio.run(asyncio.wait_for(watch(news.url()), 20))
print("streamed")
"""


def test_all_but_runbus_works(site, settings):
    names = ("INSTALLED_APPS", "MIDDLEWARE", "TEMPLATES", "ROOT_URLCONF", "STATIC_URL")
    project = site(startup=WINDOWS, **{name: getattr(settings, name) for name in names})

    command = project.shell(USE_EVERYTHING)

    assert "runbus needs the signals and processes of Linux" in command.output
    assert "streamed" in command.output
    assert "Traceback" not in command.log
