"""An entry's typed arguments and `TASK_OPTIONS`, from its firing to the command line and MCP."""

import pytest
from django.core.management import call_command

import djbus
from djbus.mcp.server import BusServer
from djbus.models import DeadJob
from tests.deploy.fleet import Host
from tests.mcp_server.test_tools import call
from tests.tasks.shapes import Login, Parcel, Size

PARCEL = Parcel(Size.BIG, Login("bo", "hunter2-hunter2"))


@djbus.task(labels={"size": "{parcel.size.name}"})
def refuse(parcel):
    raise OSError(f"Refused: {parcel == PARCEL}, {parcel.content.password}")


@pytest.mark.django_db(transaction=True)
def test_entry_is_run_and_shown_with_its_types_and_options(settings, capsys):
    options = {refuse.module_path: {"queue_name": "cms"}, "queue:cms": {"max_attempts": 1}}
    settings.DJBUS = {"TASK_OPTIONS": options}
    Host("new", {"a": {"task": refuse.module_path, "args": [PARCEL]}}).hold().work()

    dead = DeadJob.objects.get()
    assert (dead.queue, dead.labels) == ("cms", {"size": "BIG"})
    call_command("bus", "show", str(dead.id))
    asked = ("get_job", {"id": str(dead.id), "include_payloads": True})
    [reply] = call(BusServer(allows_payloads=True), asked)
    for output in (capsys.readouterr().out, reply.content[0].text):
        assert "Parcel(size=Size.BIG" in output
        assert "Refused: True" in output
        assert "hunter2" not in output
