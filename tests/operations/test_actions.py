"""The records of `djbus.actions`, and the rows of Activity that releases have stored."""

import pytest

from djbus import actions
from djbus.dashboard.actions import dispatch
from djbus.insight import activity
from djbus.models import Activity
from djbus.operations import steps

ONE = {"count": 1, "job": 7, "scope": "", "to": None}
TWO = {**ONE, "count": 2}
STORED = [
    ("run_now", ONE, "Put job 7 first in line."),
    ("cancel", {**TWO, "skipped": 1}, "Cancelled 2 jobs. 1 other was not in a state for that."),
    ("stop", ONE, "Asked job 7 to stop."),
    ("enqueue_again", {**ONE, "skipped": 1}, "Enqueued again, as job 7. 1 other was passed over."),
    ("redrive", {**ONE, "to": "pdf"}, "Redrove job 7 to the queue `pdf`."),
    (
        "redrive",
        {"count": 0, "twins": 1, "first_twin": [7, 9]},
        "Job 7 stayed dead, as job 9 holds its unique key.",
    ),
    ("edit", ONE, "Edited the arguments of job 7, and redrove it."),
    ("discard", {**TWO, "unfinished": 8}, "Discarded 2 jobs. Time ran out before the end."),
    ("purge", {**TWO, "scope": "queue: pdf"}, "Purged 2 jobs (queue: pdf)."),
    ("purge", {**TWO, "scope": "waiting on rate:a"}, "Discarded 2 jobs that waited on `a`."),
    ("cancel_graph", {**TWO, "scope": "graph of 3"}, "Cancelled the graph of job 3: 2 jobs."),
    ("pause", {"queue": "pdf", "reason": ""}, "Paused the queue `pdf`."),
    ("pause", {"queue": "pdf", "reason": "100%"}, "Paused the queue `pdf`: 100%"),
    ("pause", {"task": "a.b", "reason": ""}, "Paused the task `a.b`."),
    ("pause", {"task": "a.b", "reason": "down"}, "Paused the task `a.b`: down"),
    ("resume", {"queue": "pdf"}, "Resumed the queue `pdf`."),
    ("resume", {"task": "a.b"}, "Resumed the task `a.b`."),
    ("delete_queue", {"queue": "pdf"}, "Deleted the queue `pdf`."),
    ("process_quiet", {"process": "w"}, "Made the process `w` quiet."),
    ("process_unquiet", {"process": "w"}, "Let the process `w` claim again."),
    ("process_stop", {"process": "w"}, "Asked the process `w` to stop."),
    ("release", {"lock": "unique:a", "job": 7}, "Released `a` from job 7."),
    ("batch_cancel", {"batch": 3, "name": ""}, "Cancelled batch 3."),
    ("batch_cancel", {"batch": 3, "name": "May"}, "Cancelled batch 3, “May”."),
    ("delivery_edit", {"delivery": 7}, "Edited the payload of delivery 7, and retried it."),
    ("delivery_reroute", {"delivery": 7, "subscriber": "s"}, "Rerouted delivery 7 to `s`."),
    ("delivery_handle", {"delivery": 7}, "Marked delivery 7 as handled."),
    ("delivery_discard", {"delivery": 7}, "Discarded delivery 7."),
    (
        "replay",
        {"delivery": 7, "subscriber": "s", "event": "e"},
        "Replayed the event `e` to `s`, as job 7.",
    ),
    ("retire", {"subscriber": "s"}, "Retired the subscriber `s`."),
    ("deploy_run", {"key": "k", "job": 7}, "Ran the deploy task `k` now, as job 7."),
    ("deploy_enable", {"key": "k"}, "Enabled the deploy task `k`."),
    ("deploy_disable", {"key": "k"}, "Disabled the deploy task `k`."),
    ("deploy_retire", {"key": "k"}, "Retired the deploy task `k`."),
    ("recurring_retire", {"key": "k"}, "Retired the recurring task `k`."),
    ("recurring_run", {"key": "k", "job": 7}, "Ran the recurring task `k` now, as job 7."),
    ("recurring_enable", {"key": "k"}, "Enabled the recurring task `k`."),
    ("recurring_disable", {"key": "k"}, "Disabled the recurring task `k`."),
    ("pause", {"fair_key": "fair:acme"}, "Paused the key `acme`."),
    ("resume", {"fair_key": "fair:acme"}, "Resumed the key `acme`."),
    (
        "set_weight",
        {"fair_key": "fair:acme", "weight": 0.25, "unused": True},
        "Set the weight of the key `acme` to 0.25. No job with that key was ready or running.",
    ),
    (
        "publish",
        {"event": "e", "topic": "t", "waiting": 1, "subscribers": 2},
        "Published the event `e` on `t`. It reached 1 waiting job and 2 subscribers.",
    ),
    ("redrive_from", {"job": 7, "step": 2}, "Redrove job 7 from step 2."),
    ("start", {"task": "a.b", "job": 7}, "Started `a.b` as job 7."),
    ("schedule", {"task": "a.b", "key": "k"}, "Scheduled `a.b` as `k`."),
    ("schedule_edit", {"task": "a.b", "key": "k"}, "Changed the schedule `k` of `a.b`."),
    ("schedule_delete", {"task": "a.b", "key": "k"}, "Deleted the schedule `k` of `a.b`."),
    ("skip_row", {"job": 7, "row": "9"}, "Skipped the row `9` of job 7, and redrove it."),
]


@pytest.mark.parametrize(("name", "facts", "sentence"), STORED)
def test_a_stored_row_keeps_its_sentence(name, facts, sentence):
    assert str(activity.describe(Activity(action=name, facts=facts))) == sentence


def test_every_recorded_action_has_a_stored_example():
    assert {name for name, _facts, _sentence in STORED} == set(actions.ALL) - {"stack"}


def test_every_action_has_an_address_on_the_dashboard():
    assert {action.path or name for name, action in actions.ALL.items()} == set(dispatch.BY_PATH)


@pytest.mark.parametrize("name", actions.ON_JOBS)
def test_every_action_on_jobs_has_a_step_and_a_question(name):
    action = actions.ON_JOBS[name]

    assert callable(steps.of(action))
    assert action.question
    assert action.consequence
