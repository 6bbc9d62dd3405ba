import ast
import inspect
import os
import pickle
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import djbus
from djbus import exceptions

ROOT = Path(djbus.__file__).parents[1]


def run_without_settings(source):
    env = {key: value for key, value in os.environ.items() if key != "DJANGO_SETTINGS_MODULE"}
    subprocess.run([sys.executable, "-c", source], cwd=ROOT, env=env, check=True)


@pytest.mark.process
def test_importing_djbus_imports_nothing_else():
    run_without_settings("import sys, djbus; assert 'django' not in sys.modules")


@pytest.mark.process
def test_public_names_need_no_settings_and_import_no_models():
    run_without_settings(
        "import djbus; djbus.signals.job_retrying; djbus.exceptions.JobNotFound\n"
        "from djbus import *\n"
        "import sys, django.conf\n"
        "assert Backoff(base=2).delay(1) and 'djbus.models' not in sys.modules\n"
        "assert not django.conf.settings.configured"
    )


def test_no_submodule_hides_a_public_name():
    submodules = {module.name for module in pkgutil.iter_modules(djbus.__path__)}

    assert "tasks" in submodules
    assert submodules.isdisjoint(djbus.__all__)


def test_type_checkers_see_what_is_exported():
    declared = {
        alias.asname: getattr(import_module(node.module), alias.name)
        for node in ast.walk(ast.parse((ROOT / "djbus/__init__.pyi").read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("djbus.")
        for alias in node.names
    }

    assert declared == {name: getattr(djbus, name) for name in djbus.__all__}
    assert set(declared) <= set(dir(djbus))


def test_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="tsak"):
        _ = djbus.tsak


def test_every_error_is_a_bus_error_that_can_be_pickled():
    errors = [
        each
        for _, each in inspect.getmembers(exceptions, inspect.isclass)
        if each.__module__ == exceptions.__name__
    ]

    assert djbus.Snooze in errors
    for error in errors:
        assert issubclass(error, djbus.BusError)
        assert pickle.loads(pickle.dumps(error(30))).args == (30,)
