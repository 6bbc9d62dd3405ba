"""The examples of the page on job logs run."""

import sys
import types

from djbus import conf
from djbus.conf.schema import Logs
from djbus.tasks import registry
from tests.docs.pages import DOCS, blocks

TASK, TEST, SETTING = blocks(DOCS / "logs.md")


def test_the_pages_own_test_passes_under_its_setting(db, monkeypatch, settings):
    module = types.ModuleType("examples_of_logs")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(TASK + TEST + SETTING, vars(module))
    settings.DJBUS = module.DJBUS
    try:
        assert conf.current().logs == Logs()
        module.test_charge(db)
    finally:
        registry.forget(module.charge)
