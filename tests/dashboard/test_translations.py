import re
from contextlib import suppress
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import translation

import djbus
from djbus import actions
from djbus.conf import language
from djbus.insight import questions
from djbus.insight.entries import schedule_words
from djbus.models import Activity
from djbus.telemetry import views
from scripts.catalogues import faults, files, sources
from tests.dashboard import routes, rows

LOCALES = files.po_files()
OVERVIEW = {"de": "Übersicht", "es": "Resumen", "fr": "Aperçu", "ja": "概要"}
MEND = "Run ./scripts/translations, and translate what it lists."


@pytest.fixture(scope="module")
def source():
    return sources.extract(files.PACKAGE)


@pytest.fixture
def speak(settings):
    """Has a visitor's browser ask for a language."""
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.middleware.locale.LocaleMiddleware"]

    def speak(visitor, locale):
        visitor.client.defaults["HTTP_ACCEPT_LANGUAGE"] = locale

    yield speak
    translation.deactivate()


@pytest.mark.parametrize("locale", sorted({*OVERVIEW, *LOCALES}))
def test_catalogue_is_complete_sound_and_compiled(locale, source):
    assert list(faults.of(LOCALES[locale], source)) == [], MEND
    assert "model-made" in files.read(LOCALES[locale]).header_comment


SAMPLE = """
_("Hello")
ngettext("One job", "%(n)s jobs", n)
"""
SAMPLE_PAGE = "{% blocktranslate %}Run <code>{{ it }}</code> at {time}.{% endblocktranslate %}"
SAMPLE_PO = """
msgid ""
msgstr ""
"Language: de\\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\\n"
"Content-Type: text/plain; charset=utf-8\\n"

msgctxt "djbus"
msgid "Hello"
msgstr "Hallo"

msgctxt "djbus"
msgid "One job"
msgid_plural "%(n)s jobs"
msgstr[0] "Ein Job"
msgstr[1] "%(n)s Jobs"

msgctxt "djbus"
msgid "Run <code>%(it)s</code> at {time}."
msgstr "Um {time} <code>%(it)s</code> starten."
"""
OTHER = "other placeholders or markup"


@pytest.fixture
def sample(tmp_path):
    """A package with a sound catalogue. Gives the .po file."""
    (tmp_path / "words.py").write_text(SAMPLE)
    (tmp_path / "page.html").write_text(SAMPLE_PAGE)
    po = tmp_path / "django.po"
    po.write_text(SAMPLE_PO)
    files.update(po, sources.extract(tmp_path))
    assert kinds_of_fault(po) == set()
    return po


def kinds_of_fault(po):
    return {fault.partition(":")[0] for fault in faults.of(po, sources.extract(po.parent))}


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ('"Hallo"', '"Servus"', {"stale"}),
        ('"Hallo"', '""', {"untranslated", "stale"}),
        ('"Ein Job"', '""', {"untranslated", "stale"}),
        ('msgctxt "djbus"\nmsgid "H', '#, fuzzy\nmsgctxt "djbus"\nmsgid "H', {"fuzzy", "stale"}),
        ('"Hello"', '"Bye"', {"missing", "obsolete", "stale"}),
        ("%(n)s Jobs", "%(m)s Jobs", {OTHER, "stale"}),
        ("%(n)s Jobs", "%(n)d Jobs", {OTHER, "stale"}),
        ("%(n)s Jobs", "Jobs", {OTHER, "stale"}),
        ("%(n)s Jobs", "%(n)s % Jobs", {OTHER, "stale"}),
        ("Um {time}", "Um {Zeit}", {OTHER, "stale"}),
        ("</code> starten", "<code> starten", {OTHER, "stale"}),
        ('"Hallo"', r'"\"Hallo\""', {OTHER, "stale"}),
    ],
)
def test_each_kind_of_fault_is_found(sample, old, new, kinds):
    sample.write_text(sample.read_text().replace(old, new))

    assert kinds_of_fault(sample) == kinds


def test_update_keeps_translations_and_lists_what_changed(sample):
    code = SAMPLE.replace("Hello", "Hello!") + '_("Queues")'
    (sample.parent / "words.py").write_text(code)
    source = sources.extract(sample.parent)

    files.update(sample, source)

    assert list(faults.of(sample, source)) == ["fuzzy: 'Hello!'", "untranslated: 'Queues'"]
    assert "words.py" not in sample.read_text()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "from django.utils.translation import gettext as _"),
        ("a.py", '_(f"{n} jobs")'),
        ("a.py", "ngettext(one, many, n)"),
        ("a.html", "{% load l10n i18n %}"),
        ("a.html", '{% include "b.html" with label=_("Search") %}'),
    ],
)
def test_a_message_that_would_stay_english_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)

    with pytest.raises(sources.Unextractable, match=name):
        sources.extract(tmp_path)


@pytest.mark.parametrize("locale", OVERVIEW)
def test_every_page_is_shown_in_the_visitors_language(ana, speak, source, locale):
    job = rows.everything()["dead"]
    speak(ana, locale)
    # The longest run of plain words in each message.
    english = (max(re.split(r"%\(\w+\)s|[<>]", str(one.id)), key=len) for one in source)
    english = [words for words in english if len(re.findall("[a-z]+ ", words)) > 2]

    for name in routes.PAGES:
        text = ana.open(routes.page_url(name, job)).one(class_="bus").text

        assert OVERVIEW[locale] in text
        assert [words for words in english if words in text] == [], name


@pytest.mark.parametrize(
    ("locale", "one", "many"),
    [
        ("de", "1 toten Job verwerfen?", "1.200 tote Jobs verwerfen?"),
        ("ja", "デッドジョブ1件を破棄しますか", "デッドジョブ1,200件を破棄しますか"),
        ("it", "Discard 1 dead job?", "Discard 1.200 dead jobs?"),
    ],
)
def test_questions_agree_with_their_count(locale, one, many):
    with translation.override(locale):
        assert questions.before(actions.DISCARD, 1).title.startswith(one)
        assert questions.before(actions.DISCARD, 1200).title.startswith(many)


@pytest.mark.parametrize(
    ("locale", "rule", "words"),
    [
        ("de", "5 3 * * *", "Jeden Tag um 03:05"),
        ("de", "0 9 * * 0", "Jeden Sonntag um 09:00"),
        ("fr", "0 9 * * 1", "Chaque lundi à 09:00"),
        ("es", "*/15 * * * *", "Cada 15 minutos"),
        ("es", "*/7 * * * *", "cron */7 * * * *"),
        ("it", "*/15 * * * *", "Every 15th minute of every hour"),
    ],
)
def test_schedules_are_in_words_or_else_in_cron(locale, rule, words):
    with translation.override(locale):
        assert schedule_words._cron_in_words(rule) == words


def test_djbus_and_the_project_do_not_translate_each_others_words(settings, tmp_path):
    po = tmp_path / "de" / "LC_MESSAGES" / "django.po"
    po.parent.mkdir(parents=True)
    po.write_text(
        SAMPLE_PO + '\nmsgid "Open"\nmsgstr "Öffnen"\n'
        '\nmsgctxt "djbus"\nmsgid "Dead jobs"\nmsgstr "Friedhof"\n',
        encoding="utf-8",
    )
    po.with_suffix(".mo").write_bytes(files.compiled(files.read(po)))
    settings.LOCALE_PATHS = [tmp_path]

    with translation.override("de"):
        words = ["Open", "Deliveries", "Dead jobs"]
        assert [*map(translation.gettext, words)] == ["Öffnen", "Deliveries", "Dead jobs"]
        assert [*map(language.gettext, words)] == ["Offen", "Zustellungen", "Friedhof"]


def test_what_one_operator_did_is_read_by_another_in_their_own_language(ana, speak, caplog):
    rows.job("dead"), rows.job("dead")
    speak(ana, "ja")
    with caplog.at_level("INFO", "djbus"):
        report = ana.confirm("/bus/actions/discard/?scope=all&queue=mail")

    assert "破棄しました" in report.text
    assert f"{[*Activity.objects.values()]}{caplog.text}".isascii()
    for locale, said in [("de", "2 Jobs (queue: mail) verworfen."), ("en", "Discarded 2 jobs")]:
        speak(ana, locale)
        assert said in ana.open("/bus/activity/").text


def test_programs_get_english_and_the_same_codes_in_a_german_project(transactional_db, settings):
    job = rows.job("dead")
    english, report = djbus.why(job), bus("doctor", "--json")
    settings.LANGUAGE_CODE = "de"

    german = djbus.why(job)

    assert "reaktiviert" in str(german)
    assert (german.code, german.facts) == (english.code, english.facts)
    assert "waits to be redriven" in bus("why", job)
    assert "waits to be redriven" in bus("why", job, "--json")
    assert "All of djbus's migrations are applied." in report
    assert "All of djbus's migrations are applied." in bus("doctor", "--json")
    assert "Alle Migrationen von djbus sind angewendet." in bus("doctor")


def test_the_probe_answers_in_english(transactional_db, settings, client, monkeypatch):
    monkeypatch.setattr(views._health, "_latest", None)
    settings.LANGUAGE_CODE, settings.DJBUS = "de", {"METRICS_TOKEN": "t" * 32}
    rows.job("ready", run_at=rows.ago(hours=2))

    answer = client.get("/bus/readyz", headers={"Authorization": f"Bearer {'t' * 32}"})

    assert "Start runbus." in answer.text


def bus(*arguments):
    out = StringIO()
    with suppress(CommandError):
        call_command("bus", *map(str, arguments), stdout=out)
    return " ".join(out.getvalue().split())
