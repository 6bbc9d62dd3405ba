"""Durations and lists are read alike wherever they are given."""

import pytest
from django.views.debug import SafeExceptionReporterFilter

import djbus
from djbus import conf
from djbus.conf import values
from djbus.tasks.serialization.redaction import is_secret
from tests.tasks.samples import echo

DURATIONS = {
    0.25: ["250ms", "0.25 s", ".25s"],
    30: ["30s", " 30 Seconds\n", "30\xa0SEC", "30"],
    93_600: ["26:00:00", "1 day, 2:00:00"],
    5400: ["90m", "1h 30min", "1H30M", "1 hour, 30 minutes", "1 hour and 30 min", "PT1H30M"],
}


@pytest.mark.parametrize(("seconds", "spellings"), DURATIONS.items())
def test_duration_is_read_however_it_is_spelt(settings, seconds, spellings):
    for text in spellings:
        settings.DJBUS = {"DRAIN": text}
        task = echo.using(delay=text, timeout=text, backoff=text)

        read = {conf.current().drain, task.delay, task.timeout, task.backoff.base}
        assert read | {djbus.Retry(text).delay} == {seconds}


@pytest.mark.parametrize("text", ["1 month", "1h 30", "1:30", "1,800 s", "-5m", "P1M", "m", ""])
def test_unclear_duration_is_refused(text):
    with pytest.raises(ValueError, match='such as "5m"'):
        values.duration(text)


@pytest.mark.parametrize("given", ["a, b", "a,b,", "a\r\nb\r\n", ["a, b"], ("a", " b", "a")])
def test_list_is_read_however_it_is_spelt(settings, given):
    settings.DJBUS = {"WORKERS": {"all": {"queues": given}}, "MIDDLEWARE": given}

    assert conf.current().workers[0].queues == conf.current().middleware == ("a", "b")


def test_queues_of_the_backend_are_split():
    assert djbus.Backend("default", {"QUEUES": "default, mail"}).queues == {"default", "mail"}


def test_redact_adds_to_a_list_that_covers_djangos(settings):
    settings.DJBUS = {"REDACT": "ssn, iban"}
    djangos = SafeExceptionReporterFilter.hidden_settings.pattern.split("|")
    names = ["ssn", "iban", "password", "access_key", "passphrase", "auth", "signature", *djangos]

    assert [name for name in [*names, "order_id"] if not is_secret(name)] == ["order_id"]


@pytest.mark.parametrize(
    "text", ["a; b", "a\uff0cb", "a\u3001b", "\ufeffa\rb", '["a", "b"]', "[a,b]", "'a', 'b'"]
)
def test_a_list_is_read_however_it_was_typed(text):
    assert values.names(text) == ("a", "b")


def test_an_item_of_a_real_list_keeps_its_punctuation():
    assert values.names(["a;b", "'c'", "[d]"]) == ("a;b", "'c'", "[d]")
