import django
import pytest
from django.core import checks, mail

from djbus.models import Job
from tests.docs.pages import DOCS, blocks

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")
WITH_MAILERS, WITHOUT_MAILERS, OPTIONS, TEST = blocks(DOCS / "mail.md")
needs_mailers = pytest.mark.skipif(django.VERSION < (6, 1), reason="MAILERS came in Django 6.1.")


def run(block):
    exec(block, names := {})
    return names


@pytest.mark.parametrize(
    "block", [pytest.param(WITH_MAILERS, marks=needs_mailers), WITHOUT_MAILERS], ids=["new", "old"]
)
def test_settings_queue_mail_with_the_options_given(db, settings, block):
    given = {name: value for name, value in run(block).items() if name.isupper()}
    given["DJBUS"] = given.get("DJBUS", {}) | run(OPTIONS)["DJBUS"]
    for name, value in given.items():
        setattr(settings, name, value)

    mail.send_mail("Hi", "Text", None, ["ana@example.com"])

    assert Job.objects.values_list("queue", "max_attempts").get() == ("mail", 12)
    assert [one for one in checks.run_checks(tags=["djbus"]) if "mail" in one.msg] == []


@needs_mailers
def test_example_of_a_test_passes(db, settings):
    run(TEST)["test_reset_is_queued"](db, settings)
