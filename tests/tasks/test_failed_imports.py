import pytest

from djbus.exceptions import NotConfigured
from djbus.tasks import registry


def test_module_that_exits_as_it_is_discovered_is_named(tmp_path, monkeypatch, settings):
    (tmp_path / "quitter").mkdir()
    (tmp_path / "quitter/__init__.py").touch()
    (tmp_path / "quitter/tasks.py").write_text("import sys; sys.exit(0)")
    monkeypatch.syspath_prepend(tmp_path)
    registry.discover()
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "quitter"]

    with pytest.raises(NotConfigured, match=r"quitter\.tasks .* sys\.exit\(0\)"):
        registry.discover()
