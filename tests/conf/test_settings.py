from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured

import djbus
from djbus import Backoff, conf
from djbus.conf.schema import WorkerGroup
from tests.tasks.samples import echo

DEFAULTS = {
    "DATABASE": "default",
    "MAX_ATTEMPTS": 5,
    "BACKOFF": {"base": 5, "cap": 300, "jitter": 0.15},
    "MIDDLEWARE": [],
    "LEASE": 20,
    "DRAIN": 25,
    "TIMEOUT": None,
    "GRACE": 3,
    "BREAKER": None,
    "POLL": 1,
    "LISTEN": True,
    "KEEP_FINISHED": timedelta(days=7),
    "KEEP_DEAD": None,
    "LOGS": {"level": "INFO", "max_bytes": 65_536},
    "MAX_PAYLOAD": 1_048_576,
    "REDACT": [],
    "METRICS_TOKEN": None,
    "API_TOKEN": None,
    "API_PAYLOADS": False,
    "STREAMS": {"keep": 600, "expires": 86_400, "authorize": None},
    "ALERTS": {"repeat": "1h", "url": None, "ignore": []},
    "REVISION": None,
    "PROJECT": None,
    "EMAIL_BACKEND": None,
    "OUTBOX": ["default"],
    "WORKERS": {"default": {"queues": ["*"], "processes": 1, "threads": 4}},
    "TASK_OPTIONS": {},
    "DEPLOY_TASKS": {},
    "RECURRING_TASKS": {},
}


def test_documented_defaults_are_the_defaults(settings):
    unset = vars(conf.current())
    settings.DJBUS = DEFAULTS

    assert vars(conf.current()) == unset
    assert set(unset) == {key.lower() for key in DEFAULTS}


@pytest.mark.parametrize(
    ("key", "given", "read"),
    [
        ("MAX_ATTEMPTS", "3", 3),
        ("MAX_ATTEMPTS", 3.0, 3),
        ("BACKOFF", {"base": "2"}, Backoff(2, 300, 0.15)),
        ("BACKOFF", {"cap": timedelta(hours=1), "jitter": "0"}, Backoff(5, 3600, 0)),
        ("BACKOFF", Backoff(1, 2), Backoff(1, 2)),
        ("BACKOFF", 30, Backoff(30, 30, 0)),
        ("MIDDLEWARE", "a.B", ("a.B",)),
        ("MIDDLEWARE", ("b.B", "a.A"), ("b.B", "a.A")),
        ("LEASE", " 2.5\n", 2.5),
        ("LEASE", timedelta(minutes=1), 60),
        ("DRAIN", 0, 0),
        ("POLL", "0.05", 0.05),
        ("LISTEN", False, False),
        ("LISTEN", "false", False),
        ("LISTEN", "1", True),
        ("LISTEN", "default", "default"),
        ("KEEP_FINISHED", "0", 0),
        ("MAX_PAYLOAD", "2e6", 2_000_000),
        ("REVISION", "abc\n", "abc"),
        ("REVISION", 42, "42"),
        ("REVISION", "", None),
        ("WORKERS", {"a": {}}, (WorkerGroup("a", ("*",), 1, 4),)),
        ("WORKERS", {"a": {"queues": "pdf", "threads": "2"}}, (WorkerGroup("a", ("pdf",), 1, 2),)),
    ],
)
def test_ordinary_spellings_are_understood(settings, key, given, read):
    settings.DJBUS = {key: given}

    assert getattr(conf.current(), key.lower()) == read


@pytest.mark.parametrize(
    ("key", "wrong"),
    [
        *[("DATABASE", wrong) for wrong in ("nowhere", None, ["default"])],
        *[("MAX_ATTEMPTS", wrong) for wrong in (0, 2.5, True, None, "", 10**5000)],
        *[("BACKOFF", wrong) for wrong in ("slow", -1, None, {"jitter": 2}, {"base": None})],
        *[("MIDDLEWARE", wrong) for wrong in (None, [object], [""], {"a.B": 1})],
        *[("LEASE", wrong) for wrong in (0, "20 parsecs", "2h", "nan", timedelta(days=1))],
        *[("DRAIN", wrong) for wrong in (-1, "inf")],
        *[("POLL", wrong) for wrong in (0, False)],
        *[("LISTEN", wrong) for wrong in ("nowhere", None, 2, 10**5000)],
        *[("KEEP_FINISHED", wrong) for wrong in (None, timedelta.max)],
        *[("MAX_PAYLOAD", wrong) for wrong in (0, "1MB", 2**40)],
        *[("REVISION", wrong) for wrong in ("a\0", ["a"], "r" * 201)],
        *[("WORKERS", wrong) for wrong in ({}, [{}], {"": {}}, {"a": None}, {"threads": 4})],
    ],
    ids=lambda value: value if isinstance(value, str) and value.isupper() else type(value).__name__,
)
def test_wrong_value_is_refused_under_its_key(settings, key, wrong):
    settings.DJBUS = {key: wrong}

    with pytest.raises(ImproperlyConfigured, match=rf'^DJBUS\["{key}"\]\S* (must be|names) '):
        conf.current()


def test_enqueue_with_wrong_settings_names_every_fault(settings):
    settings.DJBUS = {"LEASE": 0, "POL": 1}

    with pytest.raises(djbus.BusError, match=r"LEASE.*POL"):
        echo.enqueue()
