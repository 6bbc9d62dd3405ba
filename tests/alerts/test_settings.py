import pickle

import pytest

from djbus.checks import check_alerts
from djbus.conf import reading
from tests.alerts import receivers
from tests.telemetry.test_errors import ADMINS

URL, TELL = "https://hooks.example.com/a,b;c?k=s3cr3t", "tests.alerts.receivers.tell"


def targets(raw):
    parsed, faults = reading.read(raw)
    assert not faults
    assert "s3cr3t" not in repr(parsed)
    return [one.target for one in pickle.loads(pickle.dumps(parsed)).alerts.destinations]


@pytest.mark.parametrize(
    "value",
    [
        {"to": ["admins", URL, "ops@example.com", TELL]},
        {"to": f" Admins, {URL}, ops@example.com;{TELL}"},
        ["ADMINS", f" {URL}\n", None, "", "Ops <ops@example.com>", receivers.tell, "admins"],
        ("admins", URL, "mailto:ops@example.com", TELL),
    ],
)
def test_spellings(settings, value):
    settings.ADMINS = ADMINS

    assert targets({"ALERTS": value}) == ["admins", URL, "ops@example.com", TELL]


def test_default_is_the_admins_unless_debugging_or_turned_off(settings):
    assert targets({}) == []
    settings.ADMINS = ADMINS
    assert targets({}) == targets({"ALERTS": {"repeat": "2h"}}) == ["admins"]
    assert targets({"ALERTS": None}) == targets({"ALERTS": {"to": []}}) == []
    settings.DEBUG = True
    assert targets({}) == []


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"to": "hooks.example.com/s3cr3t"}, "starts with https://"),
        ({"to": ["admins", "ftp://example.com/s3cr3t"]}, "number 2"),
        ({"to": "https://example.com:x/s3cr3t"}, "faulty host, port"),
        ({"to": [{"url": URL}]}, "not dict"),
        ({"to": lambda alert: None}, "imported by its path"),
        ({"to": [f"a{n}@example.com" for n in range(21)]}, "at most 20"),
        ({"repeat": 0}, "from 1 s"),
        ({"too": URL}, "Did you mean 'to'"),
        ({"url": 7}, "address of the site"),
    ],
)
def test_fault_is_named_and_repeats_no_url(value, words):
    [fault] = reading.read({"ALERTS": value})[1]

    assert words in fault
    assert "s3cr3t" not in fault


@pytest.mark.parametrize(
    ("to", "words"),
    [
        ("admins", "ADMINS is empty"),
        ("tests.alerts.receivers.gone", "cannot be imported"),
        ("tests.alerts.receivers.told", "not a function"),
        ("tests.alerts.receivers.take_nothing", "one argument"),
    ],
)
def test_checks(settings, to, words):
    settings.DJBUS = {"ALERTS": {"to": [TELL, to]}}

    [message] = check_alerts()
    assert words in message.msg
