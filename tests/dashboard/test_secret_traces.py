"""What is left of a secret outside a job's arguments: in Activity, a note, or a key's digest."""

import pytest
from django.core.management import call_command

import djbus
from djbus import Fair, Unique
from djbus.db.caller import Caller
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import reads
from djbus.insight.limits import locks
from djbus.limits import names
from djbus.mcp.server import BusServer
from djbus.models import Activity, FinishedJob, Job, Process
from djbus.streams import states
from djbus.tasks.serialization import redaction, secret_keys
from tests.dashboard import rows
from tests.dashboard.test_secrets_everywhere import SECRET, declare, edit, log_in
from tests.mcp_server.test_tools import call

pytestmark = pytest.mark.django_db(transaction=True)
# This process has not imported the task, so only its declaration tells which argument is secret.
OLD = {"task": "elsewhere.tasks.log_in", "args": ["ana", SECRET, "x" * 5000]}


@djbus.task(unique=Unique())
def configure(options):
    pass


@pytest.fixture
def outputs(ana, capsys):
    declare("elsewhere.tasks")

    def read(subject):
        call_command("bus", subject, "--json")
        [reply] = call(BusServer(allows_payloads=True), (f"list_{subject}", {}))
        page = ana.refresh(f"/bus/{subject}/").html
        return {"page": page, "cli": capsys.readouterr().out, "mcp": reply.model_dump_json()}

    return read


def having(text, outputs):
    return {name for name, output in outputs.items() if text in output}


def test_activity_of_the_first_release_shows_no_secret(ana, outputs):
    kept, edited, gone = rows.job("cancelled", **OLD), rows.job("dead", **OLD), 10**9
    edit(ana, edited, "ana", "another one")
    for job in (kept, edited, gone):
        stored = [("release", {"lock": f"concurrency:door:{SECRET}"})]
        for scope in ("waiting on rate:{}", "queue: mail, label: made={}", "key: {}, batch: 7"):
            stored.append(("cancel", {"count": 1, "to": None, "scope": scope.format(SECRET)}))
        for action, facts in stored:
            Activity.objects.create(at=rows.ago(), action=action, facts=facts | {"job": job})

    shown = outputs("activity")

    assert having("hush", shown) == set()
    assert having("door:[redacted]", shown) == {"page", "cli", "mcp"}
    assert having("queue: mail, label: made=[redacted]", shown) == {"page", "cli", "mcp"}


def test_activity_stores_no_secret_or_digest_and_keeps_other_keys_past_their_jobs(ana, outputs):
    for label in (SECRET, "plain"):
        rows.job(labels={"made": label}, **OLD)
        ana.confirm(f"/bus/actions/cancel/?scope=all&label=made={label}")
    log_in.using(fair=Fair("{password}")).enqueue("ana", SECRET)
    djbus.set_weight(SECRET, 2)
    FinishedJob.objects.all().delete()

    stored = [one.facts.get("scope") or one.facts["fair_key"] for one in Activity.objects.all()]

    assert sorted(stored) == ["fair:[redacted]", "label: made=[redacted]", "label: made=plain"]
    assert having("label: made=plain", outputs("activity")) == {"page", "cli", "mcp"}


def test_progress_note_of_the_first_release_shows_no_secret(outputs):
    worker = rows.process()
    job = rows.job("running", process=worker.id, **OLD)
    Process.objects.update(progress={job: [1, 2, f"trying {SECRET}"]})
    stream = f"job {job}"

    shown = outputs("jobs") | {"stream": states.read(Caller(), [stream])[stream]}

    assert having("hush", shown) == set()
    assert having("trying [redacted]", shown) == {"page", "cli", "mcp", "stream"}


def test_digest_of_arguments_with_a_secret_is_neither_shown_nor_confirmed(ana):
    calls = ({"token": "42"}, {"token": "1234", "text": "x" * 5000}, {"size": "42"})
    jobs = [int(configure.enqueue(options).id) for options in calls]
    keys = list(Job.objects.order_by("id").values_list("unique_key", flat=True))

    with reading() as snapshot:
        shown = [job.scrub.key(job.key("unique")) for job in reads.load(snapshot, jobs)]

    assert shown == [f"unique:{configure.module_path}:[redacted]"] * 2 + keys[2:]
    assert [ana.refresh("/bus/jobs/", key=key).jobs for key in keys] == [[], [], jobs[2:]]


def test_paging_of_locks_confirms_no_guess_at_a_digest():
    for shop in "ab":
        rows.job(unique=f"{shop}:{secret_keys.digest('1234')}")

    with reading() as snapshot:
        right, wrong = (
            locks.unique_keys(snapshot, names.digest(guess)[:8], 1, 1) for guess in ("1234", "1235")
        )

    assert right == wrong


def test_key_that_is_cut_inside_a_digest_shows_none_of_it():
    key = names.of("rate", "x" * 140 + secret_keys.digest("1234") + "x" * 50)

    assert redaction.without_digest(key) == f"rate:{'x' * 140}[redacted]"
