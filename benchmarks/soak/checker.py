"""The checker: each rule reads the evidence, and gives a sentence for each breach."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, product
from math import inf

from benchmarks.soak import sharing_rules, step_rules
from benchmarks.soak.evidence import Evidence
from benchmarks.soak.kinds import KINDS, PER, Kind
from benchmarks.soak.ledger import Call, Run

# A claim reads the time just after its start was counted; on a loaded machine, this much after.
RATE_SLACK = 0.25


def commits(evidence: Evidence) -> Iterator[str]:
    """A transaction committed if its producer was told so, and not if it rolled back."""
    for name, transaction in evidence.history.transactions.items():
        found = "committed" if name in evidence.witnessed else "rolled back"
        if transaction.outcome not in (found, "in doubt"):
            yield f"The producer saw {name} {transaction.outcome}, but the database has it {found}."


def ended(evidence: Evidence) -> Iterator[str]:
    """Every committed job ran and ended, and every deduplicated call points to a job that did."""
    key_of = {}
    for token, call in evidence.calls.items():
        jobs = {run.job for run in evidence.runs_of.get(token, ())}
        key_of.update(dict.fromkeys(jobs, call.key))
        outcomes = {evidence.endings[job].outcome for job in jobs if job in evidence.endings}
        wanted = "dead" if KINDS[call.kind].doomed else "succeeded"
        if call.due and not KINDS[call.kind].cancelled and outcomes != {wanted}:
            fate = ", ".join(sorted(outcomes)) or ("did not end" if jobs else "never ran")
            yield f"{token} ({call.kind}) {fate}."
    for name in evidence.witnessed:
        transaction = evidence.history.transactions[name]
        for call in transaction.calls:
            existing = transaction.deduplicated.get(call.token)
            if existing and key_of.get(existing) != call.key:
                yield f"{call.token} duplicated job {existing}, which never ran for its key."


def rollbacks(evidence: Evidence) -> Iterator[str]:
    """No job ran that was rolled back, deduplicated or never asked for."""
    for token in evidence.runs_of.keys() - evidence.calls.keys():
        yield f"{token} ran, but no commit made it."
    known = {job for token, job in evidence.history.numbered.items() if token in evidence.calls}
    for job in evidence.endings.keys() - known - {run.job for run in evidence.history.runs}:
        yield f"Job {job} ended, but is in no entry of the ledger."


def atomic(evidence: Evidence) -> Iterator[str]:
    """The write of each atomic job happened once, or never if it was cancelled."""
    owed = {
        token
        for token, call in evidence.calls.items()
        if KINDS[call.kind].atomic
        and not KINDS[call.kind].cancelled
        and (call.due or token in evidence.runs_of)
    }
    for token in owed | evidence.effects.keys():
        if evidence.effects[token] != (token in owed):
            yield f"The write of {token} happened {evidence.effects[token]} times."


def fence(evidence: Evidence) -> Iterator[str]:
    """No claim ran twice, and each success has the result of that job's last claim."""
    for (job, claim), runs in Counter(
        (run.job, run.claim) for run in evidence.history.runs
    ).items():
        if runs > 1:
            yield f"Claim {claim} of job {job} ran {runs} times."
    tokens = {run.job: run.token for run in evidence.history.runs}
    for job, ending in evidence.endings.items():
        if ending.outcome != "succeeded" or job not in tokens:
            continue
        token, claim = ending.receipt or ("no job", 0)
        if token != tokens[job]:
            yield f"Job {job}, which is {tokens[job]}, has the result of {token}."
        elif claim != ending.claim:
            yield f"Job {job} has the result of claim {claim}, though its last was {ending.claim}."
        elif (job, claim) in evidence.written_off:
            yield f"Job {job} has the result of claim {claim}, which was written off."


def overlap(evidence: Evidence) -> Iterator[str]:
    """No job ran beside itself."""
    for token, runs in evidence.runs_of.items():
        if len(runs) > 1 and _most_at_once(_spans(evidence.standing(token))) > 1:
            yield f"Two runs of {token} overlapped."


def concurrency(evidence: Evidence) -> Iterator[str]:
    """No key had more jobs running than it has slots."""
    for kind, key, calls in _keys(evidence, lambda kind: kind.slots):
        runs = [run for call in calls for run in evidence.standing(call.token)]
        if (most := _most_at_once(_spans(runs))) > kind.slots:
            yield f"{key} had {most} jobs running, with {kind.slots} slots."


def rate(evidence: Evidence) -> Iterator[str]:
    """No key had more claims in a window than its rate allows, written off or not."""
    for kind, key, calls in _keys(evidence, lambda kind: kind.rate):
        runs = [run for call in calls for run in evidence.runs_of.get(call.token, ())]
        times = sorted(run.claimed_at for run in runs)
        gaps = (last - first for first, last in zip(times, times[kind.rate :], strict=False))
        if (gap := min(gaps, default=PER)) < PER - RATE_SLACK:
            yield f"{key} had {kind.rate + 1} claims in {gap:.2f} s."


def unique(evidence: Evidence) -> Iterator[str]:
    """No key had two jobs at once, waiting or running."""
    told = {
        call.token: transaction.told
        for transaction in evidence.history.transactions.values()
        for call in (transaction.calls if transaction.outcome == "committed" else ())
    }
    for _, key, calls in _keys(evidence, lambda kind: kind.unique):
        lives = []
        for call in calls:
            spans = _spans(evidence.standing(call.token))
            # A job gives up its key while it is dead.
            if spans and not evidence.was_redriven(call.token):
                born = min(spans[0][0], told.get(call.token, spans[0][0]))
                lives.append((born, spans[-1][1]))
        if (most := _most_at_once(lives)) > 1:
            yield f"{key} had {most} jobs."


def order(evidence: Evidence) -> Iterator[str]:
    """The jobs of an ordered key ran one at a time, in the order of enqueueing."""
    for _, key, calls in _keys(evidence, lambda kind: kind.ordered):
        runs = [run for call in calls for run in evidence.standing(call.token)]
        for earlier, later in pairwise(runs):
            if later.start < (earlier.end or earlier.start):
                yield f"On {key}, {later.token} started before {earlier.token} had ended."


def sequence(evidence: Evidence) -> Iterator[str]:
    """No dependant, callback or handler started before the jobs that it follows had ended."""
    for token, call in evidence.calls.items():
        # A batch also finishes when a member dies, and opens again when that is redriven.
        if token not in evidence.runs_of or _was_reopened(evidence, call):
            continue
        start = evidence.runs_of[token][0].start
        for needed in call.after:
            spans = _spans(evidence.standing(needed))
            if not spans or start < spans[-1][1]:
                yield f"{token} ({call.kind}) started before {needed} had ended."


def once(evidence: Evidence) -> Iterator[str]:
    """Each call, delivery, callback, tick and deploy task made one job, and only if it was due."""
    for token, call in evidence.calls.items():
        jobs = {run.job for run in evidence.runs_of.get(token, ())}
        if len(jobs) > 1:
            yield f"{token} ({call.kind}) made {len(jobs)} jobs."
        elif jobs and not (call.due or _was_reopened(evidence, call)):
            yield f"{token} ({call.kind}) fired, though its batch ended otherwise."


def revision(evidence: Evidence) -> Iterator[str]:
    """No deploy task ran on other code than it was declared by."""
    for run in evidence.history.runs:
        match run.token.split("/"):
            case ["deploy", _, declared_by] if declared_by != run.revision:
                yield f"{run.token} ran on {run.revision}."


def timeouts(evidence: Evidence) -> Iterator[str]:
    """No run went on long past its timeout."""
    for run in evidence.history.runs:
        if run.has_overrun and (run.job, run.claim) not in evidence.written_off:
            yield f"Claim {run.claim} of {run.token} was never interrupted."


def cancels(evidence: Evidence) -> Iterator[str]:
    """A cancelled job, and its dependant or child, ended as cancelled and was claimed no more."""
    for token, call in evidence.calls.items():
        if not KINDS[call.kind].cancelled:
            continue
        job = evidence.history.numbered.get(token, 0)
        ending = evidence.endings.get(job)
        if ending is None or ending.outcome != "cancelled":
            yield f"{token} ({call.kind}) {ending.outcome if ending else 'did not end'}."
        highest = 0 if call.kind == "withdrawn" else evidence.history.cancels.get(job, inf)
        if any(run.claim > highest for run in evidence.runs_of.get(token, ())):
            yield f"{token} ({call.kind}) ran after it was cancelled."


def outbox(evidence: Evidence) -> Iterator[str]:
    """Each event in the outbox was relayed once, in the order in which it was written."""
    newest: dict[str, int] = {}
    for token, call in evidence.calls.items():
        if call.kind != "relayed":
            continue
        jobs = {run.job for run in evidence.runs_of.get(token, ())}
        if len(jobs) != 1:
            yield f"{token} was delivered by {len(jobs)} jobs."
        elif min(jobs) < newest.get(call.key, 0):
            yield f"{token} was relayed before an earlier event."
        else:
            newest[call.key] = min(jobs)


def locks(evidence: Evidence) -> Iterator[str]:
    """A job that finished while its table was locked kept its worker, and did not run again."""
    reruns = {(run.job, run.claim): later.start for run, later in evidence.repeated}
    for lock, run in product(evidence.history.locks, evidence.history.runs):
        if not (run.has_returned and lock.start < (run.end or 0) < lock.end):
            continue
        rerun = reruns.get((run.job, run.claim), 0)
        earlier = (hit for hit in evidence.history.hits if hit.line < max(rerun, lock.end))
        if evidence.may_be_atomic(run) or any(run.pid in hit.pids for hit in earlier):
            continue
        if run.pid not in lock.survivors:
            yield f"{run.token} finished during a lock, and its worker was ended."
        # A process that lives and is written off was taken for silent, as under load.
        elif rerun and (run.job, run.claim) not in evidence.written_off:
            yield f"{run.token} finished during a lock, and ran again."


def kills(evidence: Evidence) -> Iterator[str]:
    """A worker's kill repeated no job whose thread had gone on to another."""
    hits = evidence.history.hits
    last_start = {(run.pid, run.thread): run.start for run in evidence.history.runs}
    for hit in (hit for hit in hits if hit.fault == "kill-worker"):
        for run, later in evidence.repeated_after(hit):
            has_gone_on = run.thread and last_start[run.pid, run.thread] > (run.end or inf)
            # The supervisor may itself have been lost before the database took the outcome.
            is_excused = (run.job, run.claim) in evidence.written_off or any(
                one.fault == "drain" and hit.line < one.line < later.start for one in hits
            )
            if has_gone_on and not (is_excused or evidence.may_be_atomic(run)):
                yield f"{run.token} had finished when its worker was killed, and ran again."


def signals(evidence: Evidence) -> Iterator[str]:
    """Repeated signals cut off no job that ended within the drain time."""
    for run in evidence.history.runs:
        claim = run.job, run.claim
        is_owed = evidence.history.signalled.get(claim) and claim not in evidence.written_off
        if is_owed and not run.has_returned:
            yield f"{run.token} was cut off before the drain time was up."


def leftovers(evidence: Evidence) -> Iterator[str]:
    """No job, lock, wait, open batch, session or process was left, and each drain exited with 0."""
    yield from evidence.leftovers


RULES = (
    *(commits, ended, rollbacks, atomic, fence, overlap),
    *(concurrency, rate, unique, order, sequence, once, revision),
    *(step_rules.steps, step_rules.writes, step_rules.events, step_rules.children),
    *(sharing_rules.pauses, sharing_rules.chunks, sharing_rules.standby),
    *(timeouts, cancels, outbox, locks, kills, signals, leftovers),
)


def check(evidence: Evidence) -> dict[str, list[str]]:
    """The breaches, by the name of each rule."""
    return {rule.__name__: list(rule(evidence)) for rule in RULES}


def _keys(
    evidence: Evidence, is_limited: Callable[[Kind], object]
) -> Iterator[tuple[Kind, str, list[Call]]]:
    found = defaultdict(list)
    for call in evidence.calls.values():
        if is_limited(KINDS[call.kind]):
            found[call.kind, call.key].append(call)
    return ((KINDS[kind], key, calls) for (kind, key), calls in found.items())


def _spans(runs: Iterable[Run]) -> list[tuple[int, int]]:
    """A run with no end was killed, at some time after its start."""
    return [(run.start, run.end or run.start) for run in runs]


def _most_at_once(spans: list[tuple[int, int]]) -> int:
    most = now = 0
    for _, is_end in sorted(edge for span in spans for edge in zip(span, (0, 1), strict=True)):
        now += -1 if is_end else 1
        most = max(most, now)
    return most


def _was_reopened(evidence: Evidence, call: Call) -> bool:
    return call.kind in ("callback", "handler") and any(map(evidence.was_redriven, call.after))
