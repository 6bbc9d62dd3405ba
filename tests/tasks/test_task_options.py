"""`TASK_OPTIONS`: whose value counts, on each way in and in the worker."""

import pickle
from dataclasses import replace

import django
import pytest
from django.core.exceptions import ObjectDoesNotExist

import djbus
from djbus import checks, compat, conf, testing
from djbus.exceptions import InvalidOption
from djbus.models import DeadJob, Job
from djbus.tasks.definition import DJANGO_DEFAULTS
from djbus.tasks.enqueueing import limit_keys
from djbus.tasks.entries import entry_settings
from djbus.tasks.entries.stored_call import StoredCall
from tests.project.tasks import fail
from tests.tasks.framework import task as django_task

pytestmark = pytest.mark.django_db
HERE = __name__
takes_more_options = django.VERSION[:2] != (6, 0)


@djbus.task
def bare(shop=1):
    return dict(djbus.current_job().labels)


@djbus.task(queue_name="post", max_attempts=8, backoff=80, labels={"by": "decorator"})
def declared(shop=1):
    raise OSError("down")


@djbus.task
async def awaited(): ...


@django_task
def theirs(shop=1):
    raise ObjectDoesNotExist


def plain(shop=1): ...


# This is what Django's decorator makes while `TASKS` names another backend.
plain = compat.Task(func=plain, takes_context=False, **DJANGO_DEFAULTS)

if takes_more_options:

    @django_task(max_attempts=2, backoff=0, unique=True, labels={"shop": "{shop}"})
    def theirs_with_options(shop):
        raise OSError("down")


@djbus.subscribe("task_options.sold", name="task-options-listener")
def listener(event): ...


def shop_of(shop=1):
    return f"shop:{shop}"


@pytest.fixture
def configure(settings):
    def configure(entries, **others):
        settings.DJBUS = {**others, "TASK_OPTIONS": entries}

    return configure


def stored(result):
    return Job.objects.get(id=result.id)


def wait_after_failure(result):
    delays = []

    def note(delay, **kwargs):
        delays.append(delay)

    djbus.signals.job_retrying.connect(note)
    try:
        testing.drain(raise_errors=False)
    finally:
        djbus.signals.job_retrying.disconnect(note)
    djbus.cancel(result)
    return delays[0]


def test_the_order_is_using_a_pattern_the_decorator_the_queue_the_default(configure):
    queue = {"queue:post": {"max_attempts": 3}}
    configure(queue, MAX_ATTEMPTS=2)
    assert stored(bare.enqueue()).max_attempts == 2
    assert stored(bare.using(queue_name="post").enqueue()).max_attempts == 3
    assert stored(declared.enqueue()).max_attempts == 8
    repeating = declared.using(max_attempts=8)

    configure({**queue, f"{HERE}.declared": {"max_attempts": 12}})
    assert stored(declared.enqueue()).max_attempts == 12
    assert stored(declared.using(priority=1).enqueue()).max_attempts == 12
    assert stored(repeating.enqueue()).max_attempts == 8

    configure({})
    assert stored(declared.enqueue()).max_attempts == 8


def test_the_narrowest_pattern_wins_each_option_and_labels_add_up(configure):
    configure(
        {
            f"{HERE}.declared": {"priority": 3, "labels": {"a": "exact", "b": "exact"}},
            f"{HERE}.*": {"priority": 2, "max_attempts": 2, "labels": {"by": "pattern"}},
            "tests.*": {"priority": 1, "max_attempts": 1, "queue_name": "cms"},
            "queue:c*": {"keep": "1h", "priority": 9, "labels": {"by": "queue", "q": "{shop}"}},
        }
    )
    job = stored(declared.using(labels={"b": "using"}).enqueue(7))
    assert (job.queue, job.priority, job.max_attempts) == ("cms", 3, 2)
    assert job.labels == {"a": "exact", "b": "using", "by": "pattern", "q": "7"}


@pytest.mark.parametrize("task", [bare, theirs, plain])
def test_every_way_in_has_the_options(configure, task):
    configure(
        {
            task.module_path: {"queue_name": "cms", "priority": 4},
            "queue:cms": {"max_attempts": 12},
            f"{HERE}.declared": {"on_failure": task.module_path, "max_attempts": 1},
        }
    )
    result = task.enqueue()
    assert result.task.queue_name == "cms"
    assert task.get_result(result.id) == result
    djbus.enqueue_many([djbus.job(task)])
    djbus.schedule("hourly", djbus.job(task), "0 * * * *")
    testing.advance("1h")
    with djbus.batch(on_success=task):
        pass
    djbus.pause("cms")
    declared.enqueue()
    testing.drain(raise_errors=False)
    jobs = Job.objects.filter(task=task.module_path)
    assert [(job.queue, job.priority, job.max_attempts) for job in jobs] == [("cms", 4, 12)] * 5

    # Deploy and recurring entries of the settings make their jobs in this way.
    given = {
        "a": {"task": task.module_path},
        "b": {"task": task.module_path, "queue_name": "default"},
    }
    entries = entry_settings.read("DEPLOY_TASKS", given, {}, [])
    rows = [StoredCall(**one["call"]).build({}).template for one in entries.values()]
    assert [(row.queue, row.max_attempts) for row in rows] == [("cms", 12), ("default", 5)]
    assert stored(task.using(queue_name="other").enqueue()).queue == "other"


def test_a_subscriber_is_matched_by_its_name_or_its_path(configure):
    configure({"task-options-*": {"queue_name": "cms"}, f"{HERE}.listener": {"max_attempts": 12}})
    djbus.publish("task_options.sold")
    job = Job.objects.get(task="task-options-listener")
    assert (job.queue, job.max_attempts) == ("cms", 12)


def test_a_waiting_job_runs_by_the_setting_as_it_is_then(configure):
    configure({f"{HERE}.declared": {"backoff": 10}})
    waiting = declared.enqueue()
    assert stored(waiting).overrides is None
    configure({f"{HERE}.declared": {"backoff": {"base": 20, "jitter": 0}, "max_attempts": 1}})
    assert wait_after_failure(waiting) == 20
    assert wait_after_failure(declared.using(backoff=80, max_attempts=2).enqueue()) == 80


def test_a_redriven_job_runs_by_the_defaults_of_its_new_queue(configure):
    gone = "django.core.exceptions.ObjectDoesNotExist"
    configure({"queue:cms": {"discard_on": gone}}, MAX_ATTEMPTS=1)
    result = theirs.enqueue()
    testing.drain(raise_errors=False)
    djbus.redrive(result, queue_name="cms")
    testing.drain(raise_errors=False)
    assert djbus.why(result).code == "discarded"


def test_limits_take_dicts_and_dotted_paths(configure):
    limits = {"concurrency": {"limit": "2", "key": f"{HERE}.shop_of"}, "fair": f"{HERE}.shop_of"}
    configure({f"{HERE}.theirs": limits, "queue:default": {"unique": True}})
    assert str(stored(theirs.enqueue(7)).limits).count("shop:7") == 2
    assert theirs.enqueue(7).duplicate
    sizes = {one.key: one.definition for one in limit_keys.declared_sizes()}
    assert sizes[theirs.module_path]["size"] == 2

    configure({f"{HERE}.theirs": {"unique": False}, "queue:default": {"unique": True}})
    assert not theirs.enqueue(7).duplicate


def test_a_broad_on_failure_spares_its_own_handler(configure):
    configure({f"{HERE}.*": {"on_failure": f"{HERE}.bare"}})
    assert stored(bare.enqueue()).on_failure is None
    assert stored(declared.enqueue()).on_failure is not None


@pytest.mark.parametrize(
    ("key", "entry", "words"),
    [
        (
            "a.*",
            {"max_atempts": 1},
            """["max_atempts"] is not a setting. Did you mean 'max_attempts'""",
        ),
        ("a.*", {"timeout": "soon"}, '["timeout"] must be seconds'),
        ("a.*", {"retry_on": "no.Such"}, '["retry_on"] names no.Such, which cannot be imported'),
        ("a.*", {"fair": "no.such"}, """["fair"] names 'no.such', which cannot be imported"""),
        ("a.*", {"concurrency": {"key": "k"}}, """["concurrency"] needs 'limit'"""),
        ("a.*", {"concurrency": {"limit": 0}}, "limit of Concurrency() must be"),
        ("a.*", {"backoff": {"bass": 1}}, '["backoff"]["bass"] is not a setting'),
        ("a.*", {"delay": 5}, '["delay"] cannot be set here'),
        ("a.*", {"on_failure": "no.such"}, '["on_failure"] names no task'),
        ("a.*", 5, "must be a dict"),
        ("queue:", {}, "The key of"),
        ("queue:a", {"queue_name": "b"}, '["queue_name"] cannot be set here'),
        (f"{HERE}.aw*", {"atomic": True}, f"does not fit {HERE}.awaited"),
        (f"{HERE}.theirs", {"fair": "{tenant}"}, f"does not fit {HERE}.theirs"),
        (f"{HERE}.bare", {"chunk": {"size": 5}}, "Only the decorator"),
    ],
)
def test_the_check_names_what_is_wrong(configure, key, entry, words):
    configure({key: entry})
    [error] = [one for check in checks.ALL for one in check() if one.is_serious()]
    assert f'DJBUS["TASK_OPTIONS"]["{key}"]' in error.msg
    assert words in error.msg


def test_a_queue_outside_the_backends_is_refused(configure, settings):
    settings.TASKS = {"default": {"BACKEND": "djbus.Backend", "QUEUES": ["default"]}}
    configure({f"{HERE}.bare": {"queue_name": "cms"}})
    [error] = checks.check_task_options()
    assert "'cms' is not valid" in error.msg
    with pytest.raises(compat.InvalidTask):
        bare.enqueue()


def test_a_pattern_that_matches_no_task_is_a_warning(configure):
    configure({f"{HERE}.declard": {}, f"{HERE}.plain": {}, "queue:any": {}})
    [warning] = checks.check_task_options()
    assert not warning.is_serious()
    assert f"matches no task. Did you mean '{HERE}.declared'?" in warning.msg


def test_the_setting_reaches_a_child_process_with_its_lambdas(configure):
    configure({"a.*": {"fair": lambda: 1}})
    assert pickle.loads(pickle.dumps(conf.current())).task_options == conf.current().task_options


@pytest.mark.skipif(not takes_more_options, reason="Django 6.0 passes no options on.")
def test_djangos_own_decorator_takes_every_option():
    result = theirs_with_options.enqueue(7)
    assert theirs_with_options.enqueue(7).duplicate
    assert replace(theirs_with_options, priority=3).max_attempts == 2
    assert testing.drain(raise_errors=False) == 2
    assert DeadJob.objects.get(id=result.id).labels == {"shop": "7"}
    with pytest.raises(InvalidOption, match="Did you mean 'max_attempts'"):
        django_task(max_atempts=8)(shop_of)


def test_workers_run_by_the_setting(runbus, ledger):
    result = fail.enqueue("final")
    runbus(
        "--burst", DJBUS={"TASK_OPTIONS": {"queue:default": {"retry_on": "builtins.KeyError"}}}
    ).wait()
    assert DeadJob.objects.get(id=result.id).cause == "not_retryable"
