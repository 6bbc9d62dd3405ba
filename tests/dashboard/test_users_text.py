import json
from urllib.parse import unquote, urljoin
from uuid import uuid4

import pytest

import djbus
from djbus import testing
from djbus.models import Job, Queue, Release
from djbus.tasks.commands import run_command
from tests.dashboard import batch_rows, entry_rows, event_rows, routes, rows
from tests.dashboard.visitor import EVERYTHING, staff
from tests.project import tasks

MARKUP = "\"'></textarea><x-bad x-bad=1>%(a)s{0}{{a}}"
QUEUES = ["a/b", "/", "a//b/", ".", "..", "../x", "~", "~2F", "100%", "%2F", "a?b#c&d=e+f"]
QUEUES += ['"it\'s"', "📬 post", "a\\b", "{a,b}", "NULL"]


@pytest.mark.parametrize("name", QUEUES)
def test_queue_of_any_name_has_a_page_whose_buttons_work(ana, name):
    job, other = rows.job(queue=name), rows.job(queue="other")
    [url] = (a["href"] for a in ana.refresh(f"/bus/jobs/{job}/").one("dl").all("a")[1:])
    assert urljoin("/", unquote(url)) == url

    page = ana.refresh(url)
    ana.confirm(page.button("pause"))
    ana.confirm(page.button("purge"))

    assert page.jobs == [job]
    assert Queue.objects.get().name == name
    assert Job.objects.get().id == other


def test_markup_in_anything_that_users_write_stays_text(db):
    visitor = staff(*EVERYTHING, name=MARKUP)
    worker = rows.process(
        id=MARKUP, host=MARKUP, group=MARKUP, revision=MARKUP, queues=[MARKUP, "mail"]
    )
    own = {"task": MARKUP, "queue": MARKUP, "labels": {MARKUP: MARKUP}, "kwargs": {MARKUP: MARKUP}}
    dead = rows.job("dead", error_class=MARKUP, message=MARKUP, **own)
    running = rows.job("running", process=worker.id, **own)
    ids = [dead, running, rows.job(**own), rows.job("cancelled", ended_by=MARKUP, **own)]
    ids.append(rows.job("succeeded", result=json.dumps(MARKUP), process=MARKUP, **own))
    worker.progress = {str(running): [1, 2, MARKUP]}
    worker.save()
    rows.figures(task=MARKUP, queue=MARKUP)
    Release.objects.create(at=rows.ago(minutes=1), revision=MARKUP)
    entry = {"task": "tests.project.tasks.mark", "args": [MARKUP], "description": MARKUP}
    deploy = {MARKUP: {**entry, "version": MARKUP}, "b": {**entry, "after": [MARKUP]}}
    entry_rows.declare(MARKUP, deploy, {MARKUP: {**entry, "schedule": "@daily"}})
    entry_rows.deployed(MARKUP, dead, f"version {MARKUP}", MARKUP)

    queues = visitor.open("/bus/queues/")
    pause = queues.button("pause", "x-bad")
    pages = [visitor.press(pause), visitor.confirm(pause, reason=MARKUP)]
    pages.append(visitor.press(f"/bus/actions/edit/?job={dead}"))
    cancel = visitor.refresh("/bus/jobs/", queue=MARKUP).button("cancel", "scope=all")
    pages += [visitor.press(cancel), visitor.confirm(cancel)]
    visitor.post(pause, {"confirm": 1, "reason": MARKUP})
    rows.locks(worker.id, MARKUP, task=f"paused {MARKUP}")
    ids += Job.objects.filter(limits__isnull=False).values_list("id", flat=True)
    locks = visitor.open("/bus/locks/", q=MARKUP)
    for url in (locks.button("release", "concurrency"), locks.button("purge", "rate")):
        pages += [visitor.press(url), visitor.confirm(url)]
    task_pause = visitor.refresh(f"/bus/jobs/{dead}/").button("pause")
    pages += [locks, visitor.press(task_pause), visitor.confirm(task_pause, reason=MARKUP)]
    for kind in entry_rows.MODELS:
        entry_rows.fail(kind, MARKUP, MARKUP)
        page = visitor.open(f"/bus/{kind}/", key=MARKUP)
        run = page.button(f"{kind}_run")
        pages += [page, visitor.press(run), visitor.confirm(run)]
        pages += [visitor.press(page.button(f"{kind}_disable")) for _ in ("done", "refused")]
        pages.append(visitor.open(f"/bus/{kind}/", key=f"no {MARKUP}"))
        ids.append(Job.objects.latest("id").id)
    event_rows.register(MARKUP, "#", queue_name=MARKUP)
    event_rows.register("shop.thank", "#")
    event = event_rows.publish(payload={MARKUP: MARKUP}, event_id=MARKUP, headers={MARKUP: MARKUP})
    page = visitor.open(f"/bus/events/{event.id}/")
    for action in ("delivery_edit", "delivery_reroute", "delivery_handle", "delivery_discard"):
        pages.append(visitor.press(page.button(action, f"job={event.jobs[MARKUP]}")))
    pages += [visitor.confirm(page.button("replay", "x-bad"))]
    pages += [visitor.open("/bus/events/", q=MARKUP, subscriber=MARKUP)]
    pages += [visitor.press(visitor.refresh("/bus/processes/").button("process_stop"))]
    batch = batch_rows.batch(MARKUP, tasks={"on_success": MARKUP}, cancelled_by=MARKUP)
    inner = batch_rows.batch(MARKUP, [rows.job(**own)], inside=batch)
    cancel = f"/bus/actions/batch_cancel/?batch={inner}"
    pages += [
        visitor.open(f"/bus/batches/{inner}/"),
        visitor.press(cancel),
        visitor.confirm(cancel),
    ]
    urls = {routes.page_url(name, job) for name in {*routes.PAGES} - {"outbox"} for job in ids}
    urls |= {row["Queue"].one("a")["href"] for row in queues.rows("Queues")}
    pages += [visitor.open(url) for url in urls]
    typed = dict.fromkeys(["q", "queue", "task", "label", "key", "error", "since", "state"], MARKUP)
    pages += [visitor.open(url, **typed) for url in ("/bus/jobs/", "/bus/dlq/")]

    for page in pages:
        assert "<x-bad" in page.text, page.response.request
        assert not page.all("x-bad") + page.all(x_bad=True), page.response.request


def test_values_under_redact_keys_are_hidden_everywhere(ana):
    secrets = {
        "user": {"list": [{"Password": "hush", "X-API-Key": ["hush"], "name": "plain"}]},
        "by_id": {7: {"token": "hush"}, uuid4(): "plain", "apiKey": "hush"},
        "pair": ({"secret": {"deep": "hush"}},),
    }
    result = tasks.mark.using(labels={"token": "hush"}).enqueue(name=secrets)
    stored = Job.objects.get().payload
    ids = [result.id, rows.job("dead", payload=stored, labels={"token": "hush"})]
    ids.append(rows.job("succeeded", result=stored))
    ids.append(rows.job(kwargs={"cvv": "hush", "a": {"__djbus__": ["a", 1], "token": "hush"}}))

    pages = [ana.refresh(f"/bus/jobs/{job}/") for job in ids]
    pages += [ana.refresh(url) for url in ("/bus/jobs/", "/bus/dlq/", "/bus/queues/mail/")]
    pages.append(ana.press(f"/bus/actions/edit/?job={ids[1]}"))

    for page in pages:
        assert "hush" not in page.html
        assert "[redacted]" in page.text
    assert pages[0].one(id="arguments").text.count("plain") == 2


def test_secret_options_of_a_command_are_hidden_everywhere(ana):
    words = ["sync", "--api-key", "hush", "--password=hush", "--shop", "plain one"]
    job = rows.job("dead", task=run_command.module_path, args=words, kwargs={"token": "hush"})
    djbus.schedule("sync", djbus.job(run_command, *words, token="hush"), "@daily")

    pages = [ana.refresh(f"/bus/{rest}/") for rest in (f"jobs/{job}", "jobs", "dlq", "recurring")]
    pages.append(ana.press(f"/bus/actions/edit/?job={job}"))

    for page in pages:
        assert ("hush" in page.html, "plain one" in page.text) == (False, True)
    typed = json.loads(pages[-1].fields["payload"][0])
    typed["args"].insert(1, "--all")
    ana.answer(pages[-1], payload=json.dumps(typed))
    kept = [["sync", "--all", *words[1:]], {"token": "hush"}]
    assert json.loads(Job.objects.get(id=job).payload) == kept


def test_hidden_label_links_to_its_key_and_stays_off_the_record(ana):
    job = rows.job(labels={"token": "hush"})

    link = ana.refresh(f"/bus/jobs/{job}/").all("a", class_="bus-chip")[-1]
    assert (link.text, ana.refresh(link["href"]).jobs) == ("token=[redacted]", [job])

    guess = ana.refresh("/bus/jobs/", label="token=hush")
    assert (guess.jobs, "by name only" in guess.text) == ([], True)

    ana.confirm(ana.refresh(link["href"]).button("cancel", "scope=all"))
    assert "(label: token=[redacted])" in ana.refresh("/bus/activity/").text


def test_redact_setting_adds_to_the_keys(ana, settings):
    settings.DJBUS = {"REDACT": "IBAN"}
    job = rows.job(kwargs={"payee_iban": "hush", "token": "hush", "city": "plain"})

    shown = ana.refresh(f"/bus/jobs/{job}/").one(id="arguments").text

    assert shown == 'payee_iban="[redacted]", token="[redacted]", city="plain"'


def test_edit_that_would_save_the_marker_is_refused(ana):
    job = rows.job("dead", kwargs={"password": "hush"})
    question = ana.press(f"/bus/actions/edit/?job={job}")
    [offered] = question.fields["payload"]

    for text in (offered.replace("password", "note"), offered.replace("[r", "\\u005bR")):
        assert "hidden value" in ana.answer(question, payload=text).one(class_="errorlist").text
    assert rows.state_of(job) == "dead"

    ana.answer(question, payload=offered.replace("[redacted]", "new"))
    assert json.loads(Job.objects.get().payload) == [[], {"password": "new"}]


def test_arguments_keep_their_types_through_an_edit(ana, ledger):
    name = {"id": uuid4(), "at": rows.ago(), "pair": (1, 2.0), 7: 2**70}
    result = tasks.mark.using(max_attempts=1).enqueue(name, seconds="never")
    stored = Job.objects.get().payload
    testing.drain(raise_errors=False)

    ana.confirm(f"/bus/actions/edit/?job={result.id}")

    assert Job.objects.get().payload == stored


def test_large_payloads_and_errors_are_cut_to_size(ana, ledger):
    large = "x" * 900_000
    ids = [tasks.fail.using(max_attempts=1, queue_name="mail").enqueue(large).id]
    testing.drain(raise_errors=False)
    assert rows.state_of(ids[0]) == "dead"
    ids.append(rows.job("succeeded", args=[list(range(100_000))], result=json.dumps(large)))

    for url in {routes.page_url(name, job) for name in routes.PAGES for job in ids}:
        assert len(ana.refresh(url).html) < 150_000, url
    assert "characters ...]" in ana.refresh(f"/bus/jobs/{ids[0]}/").one(id="arguments").text


def test_payload_that_cannot_be_read_does_not_break_a_page(ana):
    for payload in ("{", "[1, 2]", "[" * 3000, '[["\\ud800"], {}]'):
        job = rows.job("dead", payload=payload)
        assert ana.refresh(f"/bus/jobs/{job}/").one(id="arguments").text
        assert ana.press(f"/bus/actions/edit/?job={job}").fields["payload"]
    assert len(ana.refresh("/bus/dlq/").jobs) == 4
