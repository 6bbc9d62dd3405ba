"""Each rule of the soak's checker passes a sound ledger, and fails one that breaks it."""

from collections import Counter

import pytest

from benchmarks.soak import checker, summary
from benchmarks.soak.evidence import Ending, Evidence
from benchmarks.soak.kinds import CHILDREN, CHUNK_SIZE, KINDS, RECEIVED, ROWS, STANDBY
from benchmarks.soak.ledger import Call, Ledger


class Story:
    """Writes a ledger, and keeps what a sound database would hold beside it."""

    def __init__(self, folder):
        self.ledger = Ledger(folder)
        self.witnessed, self.written_off, self.redriven = set(), set(), set()
        self.effects, self.endings, self.leftovers = Counter(), {}, []
        self.kinds, self.jobs, self.step_effects = {}, {}, Counter()
        self.tick(100)

    def enqueue(self, *calls, outcome="committed", commits=None, deduplicated=None):
        name = calls[0].token
        self.ledger.record("begun", name, calls)
        for token, existing in (deduplicated or {}).items():
            self.ledger.record("deduplicated", name, token, existing)
        self.ledger.record(outcome, name)
        self.kinds.update({call.token: call.kind for call in calls})
        if outcome == "committed" if commits is None else commits:
            self.witnessed.add(name)

    def start(self, token, claim=1, *, at=0.0, revision="r1", pid=1, thread=1):
        job = self.jobs.setdefault(token, len(self.endings) + len(self.jobs) + 1)
        self.ledger.record("started", token, job, claim, at, revision, pid, thread)

    def end(self, token, claim=1, *, stored=True, returns=True):
        job, kind = self.jobs[token], KINDS[self.kinds.get(token) or token.split("/")[0]]
        self.ledger.record("ended", job, claim, returns)
        if stored:
            self.effects.update([token] * kind.atomic)
            success = Ending("succeeded", claim, (token, claim))
            self.endings[job] = Ending("dead", claim) if kind.doomed else success

    def run(self, *tokens, claim=1, **facts):
        for token in tokens:
            self.start(token, claim, **facts)
            self.end(token, claim)

    def run_as_another_job(self, token):
        del self.jobs[token]
        self.run(token)

    def tick(self, second):
        self.run(f"tick/cron/{second}", f"tick/interval/{second}")

    def take_steps(self, token, **given):
        """A whole job with steps. `given` replaces what a step gave, and `...` leaves it out."""
        children = [f"{token}/{child}" for child in CHILDREN]
        self.enqueue(Call(token, "stepper"), *calls("called", children))
        self.run(*children, token)
        self.ledger.record("stepped", token, "charge", 1)
        self.step_effects.update([f"{token}/reserve", *(f"{token}/row/{n}" for n in range(ROWS))])
        sound = {"charge": 1, **RECEIVED, "children": [[child, 1] for child in children]}
        for name, value in (sound | given).items():
            if value is not ...:
                self.ledger.record("given", token, name, value)

    def start_chunk(self, tokens):
        for token in tokens:
            self.start(token)
        self.ledger.record("chunked", [(self.jobs[token], 1) for token in tokens])

    def write_off(self, token, claim=1):
        self.written_off.add((self.jobs[token], claim))

    def evidence(self, ticking=(99.5, 101.5)):
        return Evidence(
            self.ledger.read(), self.witnessed, self.effects, self.endings,
            self.written_off, self.redriven, ticking, self.leftovers, self.step_effects,
        )  # fmt: skip

    def broken(self, **facts):
        return {rule for rule, found in checker.check(self.evidence(**facts)).items() if found}


@pytest.fixture
def story(tmp_path):
    yield (story := Story(tmp_path))
    story.ledger.close()


def calls(kind, tokens, key="key"):
    return [Call(token, kind, key) for token in tokens]


@pytest.mark.parametrize(
    ("outcome", "commits", "runs", "broken"),
    [
        ("committed", True, True, set()),
        ("committed", True, False, {"ended"}),
        ("committed", False, False, {"commits"}),
        ("rolled back", False, False, set()),
        ("rolled back", False, True, {"rollbacks"}),
        ("rolled back", True, True, {"commits"}),
        ("in doubt", True, True, set()),
        ("in doubt", False, False, set()),
        ("in doubt", True, False, {"ended"}),
        ("in doubt", False, True, {"rollbacks"}),
    ],
)
def test_job_runs_if_and_only_if_its_transaction_committed(story, outcome, commits, runs, broken):
    story.enqueue(Call("a", "plain"), outcome=outcome, commits=commits)
    story.run(*"a" * runs)

    assert story.broken() == broken


@pytest.mark.parametrize("ending", [None, Ending("dead", 1), Ending("cancelled", 1)])
def test_job_that_ran_must_have_succeeded(story, ending):
    story.enqueue(Call("a", "plain"))
    story.start("a")
    story.end("a", stored=False)
    story.endings.update({story.jobs["a"]: ending} if ending else {})

    assert story.broken() == {"ended"}


def test_job_that_nobody_knows_of_is_found(story):
    story.endings[99] = Ending("succeeded", 1)

    assert story.broken() == {"rollbacks"}


@pytest.mark.parametrize(("writes", "broken"), [(0, {"atomic"}), (1, set()), (2, {"atomic"})])
def test_atomic_job_writes_once(story, writes, broken):
    story.enqueue(Call("a", "atomic"))
    story.run("a")
    story.effects["a"] = writes

    assert story.broken() == broken


@pytest.mark.parametrize(
    ("stored", "broken"),
    [
        (Ending("succeeded", 2, ("a", 2)), set()),
        (Ending("succeeded", 2, ("a", 1)), {"fence"}),
        (Ending("succeeded", 1, ("a", 1)), {"fence"}),
        (Ending("succeeded", 2, ("b", 2)), {"fence"}),
        (Ending("succeeded", 2), {"fence"}),
    ],
)
def test_claim_that_was_written_off_stores_nothing(story, stored, broken):
    story.enqueue(Call("a", "plain"))
    story.start("a")
    story.write_off("a")
    story.run("a", claim=2)
    story.end("a", stored=False)
    story.endings[story.jobs["a"]] = stored

    assert story.broken() == broken


@pytest.mark.parametrize(("claim", "broken"), [(2, set()), (1, {"fence"})])
def test_job_may_run_again_but_not_under_the_same_claim(story, claim, broken):
    story.enqueue(Call("a", "plain"))
    story.run("a")
    story.run("a", claim=claim)

    assert story.broken() == broken


def test_job_does_not_run_beside_itself(story):
    story.enqueue(Call("a", "plain"))
    story.start("a")
    story.run("a", claim=2)
    story.end("a", stored=False)

    assert story.broken() == {"overlap"}


@pytest.mark.parametrize(
    ("kind", "others", "rule"),
    [("concurrent", "bc", "concurrency"), ("ordered", "b", "order"), ("unique", "b", "unique")],
)
@pytest.mark.parametrize("is_written_off", [False, True])
def test_only_a_claim_that_was_written_off_may_exceed_a_limit(
    story, kind, others, rule, is_written_off
):
    story.enqueue(Call("a", kind, "key"))
    story.start("a")
    if is_written_off:
        story.write_off("a")
        story.run("a", claim=2)
    story.enqueue(*calls(kind, others))
    for token in others:
        story.start(token)
    story.end("a", stored=not is_written_off)
    for token in others:
        story.end(token)

    assert story.broken() == (set() if is_written_off else {rule})


@pytest.mark.parametrize(("second_key", "broken"), [("other", set()), ("key", {"order"})])
def test_ordered_job_does_not_overtake_another_of_its_key(story, second_key, broken):
    story.enqueue(Call("a", "ordered", "key"))
    story.enqueue(Call("b", "ordered", second_key), outcome="in doubt", commits=True)
    story.run("b", "a")

    assert story.broken() == broken


@pytest.mark.parametrize(("last_at", "broken"), [(2.0, set()), (1.7, {"rate"})])
def test_eleventh_claim_waits_for_the_window(story, last_at, broken):
    story.enqueue(*calls("rated", "abcdefghijk"))
    story.run(*"abcdefghij")
    story.run("k", at=last_at)

    assert story.broken() == broken


def test_two_jobs_that_wait_on_one_unique_key_are_found(story):
    story.enqueue(Call("a", "unique", "key"))
    story.enqueue(Call("b", "unique", "key"))
    story.run("a", "b")

    assert story.broken() == {"unique"}


@pytest.mark.parametrize(
    ("key", "runs", "broken"),
    [("key", False, set()), ("other", False, {"ended"}), ("key", True, {"rollbacks"})],
)
def test_deduplicated_call_points_to_an_existing_job_and_makes_none(story, key, runs, broken):
    story.enqueue(Call("a", "unique", "key"))
    story.run("a")
    story.enqueue(Call("b", "unique", key), deduplicated={"b": story.jobs["a"]})
    story.run(*"b" * runs)

    assert story.broken() == broken


@pytest.mark.parametrize("kind", ["dependant", "callback", "handler"])
def test_job_does_not_start_while_one_that_it_follows_runs(story, kind):
    story.enqueue(Call("a", "plain"), Call("b", kind, after=("a",)))
    story.start("a")
    story.run("b")
    story.end("a")

    assert story.broken() == {"sequence"}


@pytest.mark.parametrize(
    ("fires", "is_redriven", "broken"),
    [(False, False, set()), (True, False, {"once"}), (True, True, set())],
)
def test_callback_fires_only_if_its_batch_ended_that_way(story, fires, is_redriven, broken):
    story.enqueue(Call("a", "member"), Call("b", "callback", after=("a",), due=False))
    story.run("a", *"b" * fires)
    story.redriven.update([story.jobs["a"]] * is_redriven)

    assert story.broken() == broken


@pytest.mark.parametrize("token", ["callback", "delivery", "tick/cron/100", "deploy/once"])
def test_nothing_fires_twice(story, token):
    story.enqueue(Call("callback", "callback"), Call("delivery", "delivery"))
    story.ledger.record("deployed", "r1")
    story.run("callback", "delivery", "deploy/once", "deploy/versioned/r1", "deploy/always/r1")
    assert story.broken() == set()

    story.run_as_another_job(token)

    assert story.broken() - {"atomic"} == {"once"}


def test_tick_that_was_left_out_is_found(story):
    assert story.broken(ticking=(99.5, 102.5)) == {"ended", "atomic"}
    story.tick(102)
    assert story.broken() == {"ended", "atomic"}
    story.tick(101)
    assert story.broken(ticking=(99.5, 102.5)) == set()


def test_deploy_tasks_run_for_each_revision_and_on_it(story):
    story.ledger.record("deployed", "r2")
    assert story.broken() == {"ended", "atomic"}

    story.run("deploy/once", "deploy/versioned/r2", revision="r2")
    story.run("deploy/always/r2", revision="r1")

    assert story.broken() == {"revision"}


@pytest.mark.parametrize(("overruns", "broken"), [(False, set()), (True, {"timeouts"})])
def test_run_is_interrupted_at_its_timeout(story, overruns, broken):
    story.enqueue(Call("a", "overdue", "key"))
    story.start("a")
    if overruns:
        story.ledger.record("overran", story.jobs["a"], 1)
    story.end("a", stored=False, returns=overruns)
    story.run("a", claim=2)

    assert story.broken() == broken


@pytest.mark.parametrize(
    ("kind", "claims", "outcome", "writes", "broken"),
    [
        ("stopped", [1], "cancelled", 0, set()),
        ("stopped", [1], "dead", 0, {"cancels"}),
        ("stopped", [1, 2], "cancelled", 0, {"cancels"}),
        ("stopped", [1], "cancelled", 1, {"atomic"}),
        ("withdrawn", [], "cancelled", 0, set()),
        ("withdrawn", [], None, 0, {"cancels"}),
        ("withdrawn", [1], "cancelled", 0, {"cancels"}),
    ],
)
def test_cancelled_job_stays_cancelled(story, kind, claims, outcome, writes, broken):
    story.enqueue(Call("a", kind))
    story.jobs["a"], story.effects["a"] = 99, writes
    story.ledger.record("numbered", "a", 99)
    story.ledger.record("cancelled", 99, 1)
    for claim in claims:
        story.start("a", claim)
        story.end("a", claim, stored=False)
    story.endings.update({99: Ending(outcome, 1)} if outcome else {})

    assert story.broken() == broken


@pytest.mark.parametrize(("order", "is_broken"), [("ab", False), ("ba", True), ("a", True)])
def test_outbox_is_relayed_whole_and_in_order(story, order, is_broken):
    story.enqueue(*calls("relayed", "ab"))
    story.run(*order)
    assert ("outbox" in story.broken()) == is_broken

    story.run_as_another_job("a")
    assert "outbox" in story.broken()


@pytest.mark.parametrize(
    ("survivors", "is_written_off", "hit", "broken"),
    [
        ([], True, [], {"locks"}),
        ([1], False, [], {"locks"}),
        ([1], True, [], set()),
        ([], True, [1], set()),
    ],
)
def test_lock_repeats_no_finished_job(story, survivors, is_written_off, hit, broken):
    story.enqueue(Call("a", "plain"))
    story.ledger.record("locked")
    story.run("a")
    story.ledger.record("hit", "kill-worker", hit)
    story.ledger.record("unlocked", survivors)
    if is_written_off:
        story.write_off("a")
    story.run("a", claim=2, pid=2)
    story.ledger.record("hit", "drain", [1, 2])

    assert story.broken() == broken


@pytest.mark.parametrize(("survivors", "broken"), [([1], set()), ([], {"locks"})])
def test_lock_ends_no_worker_that_holds_an_outcome(story, survivors, broken):
    story.enqueue(Call("a", "plain"))
    story.ledger.record("locked")
    story.run("a")
    story.ledger.record("unlocked", survivors)

    assert story.broken() == broken


@pytest.mark.parametrize(
    ("returns", "is_in_time", "broken"),
    [(True, True, set()), (False, True, {"signals"}), (False, False, set())],
)
def test_repeated_signals_cut_off_no_job(story, returns, is_in_time, broken):
    story.enqueue(Call("a", "hostage", "key"))
    story.start("a")
    story.ledger.record("signalled", story.jobs["a"], 1, is_in_time)
    story.end("a", stored=False, returns=returns)
    story.run("a", claim=2)

    assert story.broken() == broken


@pytest.mark.parametrize(
    ("given", "entries", "broken"),
    [
        ({}, [("given", "a", "charge", 1)], set()),
        ({"charge": 2}, [("stepped", "a", "charge", 2)], set()),
        ({}, [("stepped", "a", "charge", 2)], {"steps"}),
        ({}, [("stepped", "a", "charge", 1)], {"steps"}),
        ({}, [("given", "a", "charge", 2)], {"steps"}),
        ({"held": "during"}, [], {"events"}),
        ({"timeout": "held"}, [], {"events"}),
        ({"after": ...}, [], {"events"}),
        ({"children": [["a/second", 1], ["a/first", 1]]}, [], {"children"}),
    ],
)
def test_step_keeps_what_it_first_gave(story, given, entries, broken):
    story.take_steps("a", **given)
    for entry in entries:
        story.ledger.record(*entry)

    assert story.broken() == broken


@pytest.mark.parametrize(
    ("write", "times"), [("a/reserve", 0), ("a/reserve", 2), ("a/row/3", 0), ("a/row/3", 2)]
)
def test_atomic_step_and_page_write_once(story, write, times):
    story.take_steps("a")
    story.step_effects[write] = times

    assert story.broken() == {"writes"}


def test_child_is_made_once(story):
    story.take_steps("a")
    story.run_as_another_job("a/first")

    assert story.broken() == {"children", "once"}


def test_summary_counts_the_runs_that_each_kill_had_repeated(story):
    story.enqueue(*calls("plain", "abcde"))
    story.run("a", "b", "c", pid=7)
    story.enqueue(Call("f", "atomic"))
    story.run("f", pid=7)
    story.start("d", pid=7)
    story.start("e", pid=7)
    story.end("e", returns=False)
    story.ledger.record("hit", "kill-worker", [7])
    story.ledger.record("hit", "kill-host", [8, 9])
    story.run(*"bcdef", claim=2)

    evidence = story.evidence()
    [kills] = [t for t in summary.tables(evidence, checker.check(evidence)) if t.title == "Kills"]

    assert kills.rows == [["1. kill-worker", *"1124"], ["2. kill-host", *"0000"]]


@pytest.mark.parametrize(
    ("kind", "next_thread", "mishap", "broken"),
    [
        ("plain", 1, None, {"kills"}),
        ("plain", 2, None, set()),
        ("atomic", 1, None, set()),
        ("plain", 1, "write-off", set()),
        ("plain", 1, "drain", set()),
    ],
)
def test_kill_repeats_only_the_last_job_of_a_thread(story, kind, next_thread, mishap, broken):
    story.enqueue(Call("a", kind), Call("b", "plain"))
    story.start("a", pid=7)
    story.end("a", stored=False)
    story.run("b", pid=7, thread=next_thread)
    story.ledger.record("hit", "kill-worker", [7])
    if mishap == "write-off":
        story.write_off("a")
    elif mishap == "drain":
        story.ledger.record("hit", "drain", [6])
    story.run("a", claim=2)

    assert story.broken() == broken


@pytest.mark.parametrize(("is_resumed", "broken"), [(True, set()), (False, {"pauses"})])
def test_job_of_a_paused_key_waits_for_the_resume(story, is_resumed, broken):
    story.enqueue(Call("a", "paused"))
    if is_resumed:
        story.ledger.record("resumed")
    story.run("a")

    assert story.broken() == broken


@pytest.mark.parametrize(
    ("keys", "broken"),
    [("k" * CHUNK_SIZE, set()), ("k" * (CHUNK_SIZE + 1), {"chunks"}), ("kl", {"chunks"})],
)
def test_chunk_keeps_to_its_size_and_to_one_key(story, keys, broken):
    tokens = [f"item{number}" for number in range(len(keys))]
    story.enqueue(*(Call(token, "item", key) for token, key in zip(tokens, keys, strict=True)))
    story.start_chunk(tokens)
    for token in tokens:
        story.end(token)

    assert story.broken() == broken


@pytest.mark.parametrize(("early", "broken"), [("ab", set()), ("a", {"chunks"})])
def test_chunks_of_one_slot_take_turns(story, early, broken):
    story.enqueue(*calls("atomic_item", "abcd"))
    story.start_chunk("ab")
    for token in early:
        story.end(token)
    story.start_chunk("cd")
    for token in "abcd".removeprefix(early):
        story.end(token)

    assert story.broken() == broken


@pytest.mark.parametrize(("age", "broken"), [(STANDBY, set()), (STANDBY - 0.01, {"standby"})])
def test_standby_host_takes_no_young_job(story, age, broken):
    story.enqueue(Call("a", "spare"))
    story.run("a")
    story.ledger.record("overflowed", "a", age)

    assert story.broken() == broken


def test_whatever_was_left_is_a_breach(story):
    story.leftovers.append("locks on keys: 1")

    assert story.broken() == {"leftovers"}


def test_entry_that_was_cut_short_spoils_no_other(story, tmp_path):
    with (tmp_path / "ledger").open("a") as file:
        file.write('\n["started", "a", 1')
    story.enqueue(Call("a", "plain"))
    story.run("a")

    assert story.broken() == set()
