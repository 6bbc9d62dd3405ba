"""The manual names all that a user can set or meet.

The tests of the command line, the metrics and MCP hold their own pages to the same.
"""

import pkgutil
import re

import pytest

import djbus
from djbus.templatetags.djbus import register
from tests.docs.pages import DOCS, PAGES, named, prose, tabled
from tests.surface import inventory, reason_codes

SETTINGS = inventory.settings()
# Other nested keys belong in their setting's row of settings.md.
TABLES = {
    "DJBUS": "settings.md",
    'DJBUS["WORKERS"]["*"]': "settings.md",
    'DJBUS["ALERTS"]': "alerts.md",
    'DJBUS["BREAKER"]': "operations.md",
    'DJBUS["DEPLOY_TASKS"]["*"]': "deploy.md",
    'DJBUS["RECURRING_TASKS"]["*"]': "recurring.md",
}


def missing(names, documented):
    assert names
    return sorted(set(names) - documented)


@pytest.mark.parametrize("path", SETTINGS)
def test_every_setting_is_documented(path):
    if path in TABLES:
        documented = tabled(DOCS / TABLES[path])
    else:
        start = f"| `{re.findall(r'[A-Z_]+', path)[1]}` |"
        rows = prose(DOCS / "settings.md").splitlines()
        documented = named("".join(row for row in rows if row.startswith(start)))

    assert missing(SETTINGS[path], documented) == []


@pytest.mark.parametrize(
    ("pages", "names", "columns"),
    [
        (["signals.md"], inventory.signals, 1),
        (["settings.md"], inventory.check_ids, 1),
        (["operations.md", "alerts.md"], reason_codes.read, 2),
    ],
    ids=["signals", "system checks", "reason codes"],
)
def test_each_has_a_row_in_its_table(pages, names, columns):
    documented = {name for page in pages for name in tabled(DOCS / page, columns)}

    assert missing(names(), documented) == []


def test_every_command_has_a_page():
    assert set(inventory.parsers()) == {"bus", "runbus"}, "Document it, and test that page too."


def test_every_flag_of_runbus_is_documented():
    flags = [flag for action in inventory.commands()["runbus"] for flag in action.option_strings]

    assert missing(flags, tabled(DOCS / "workers.md")) == []


def test_every_template_tag_is_documented():
    used = re.findall(r"\{% (\w+)", (DOCS / "streams.md").read_text())

    assert missing(register.tags, set(used)) == []


def test_every_name_that_the_manual_takes_from_djbus_exists():
    text = "".join(page.read_text() for page in PAGES)
    names = set(re.findall(r"(?<![\w/.-])djbus\.(\w+)", text))
    permissions = {name for name, _ in djbus.models.Activity._meta.permissions}
    checks = {one.removeprefix("djbus.") for one in inventory.check_ids()}
    attributes_of_spans = {"attempt", "outcome"}
    modules = {module.name for module in pkgutil.iter_modules(djbus.__path__)}
    tasks = {"outbox"}
    known = {*djbus.__all__, *permissions, *checks, *attributes_of_spans, *modules, *tasks}

    assert missing(names, known) == []
