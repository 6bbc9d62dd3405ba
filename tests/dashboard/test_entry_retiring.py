import pytest
from django.core.management import call_command

from djbus.db.caller import Caller
from djbus.runtime import manifest
from tests.dashboard.entry_rows import DAILY, MODELS, NOOP, declare


@pytest.mark.parametrize("kind", MODELS)
def test_only_an_entry_that_no_running_code_declares_can_be_retired(ana, kind):
    entry = NOOP if kind == "deploy" else DAILY
    declare("other", **{kind: {"first": entry, "second": entry}})
    declare("v2", **{kind: {"kept": entry}})
    manifest.withdraw(Caller(), "manifest of other", "other")

    button = ana.refresh(f"/bus/{kind}/").button(f"{kind}_retire", "first")
    assert f"Retired the {kind} task first" in ana.confirm(button).text
    call_command("bus", kind, "retire", "second", "--yes")
    refused = ana.confirm(f"/bus/actions/{kind}_retire/?key=kept")

    assert "Only a task that running code no longer declares" in refused.text
    assert [one.key for one in MODELS[kind].objects.all()] == ["kept"]
