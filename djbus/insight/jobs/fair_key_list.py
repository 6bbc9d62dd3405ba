"""A page of a queue's fair keys, as its reader may see them, and its JSON."""

from typing import NamedTuple

from djbus.insight.base import inputs, privacy
from djbus.insight.base.paging import Page, Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, Count
from djbus.insight.jobs import hidden_keys, reads
from djbus.insight.queues import fair_keys
from djbus.insight.queues import reads as queue_reads
from djbus.insight.queues.fair_keys import NO_KEY, Backlog
from djbus.insight.queues.pauses import Pause
from djbus.limits import names

_PAUSE_FACTS = ("at", "until", "by", "reason")


class FairKeyView(NamedTuple):
    # Its text as shown, and what a filter or a button calls it. Both None for jobs without a key.
    text: str | None
    reference: str | None
    ready: Count
    blocked: Count
    waited: float | None
    # None if neither an operator nor a job at hand gives one.
    weight: float | None
    is_weight_set: bool
    # None if the queue has run nothing lately.
    share: float | None
    pause: Pause | None


def read(snapshot: Snapshot, queue: str, search: str, paging: Paging) -> Page[FairKeyView]:
    """Paused keys come first, then those with the greatest recent share, then the rest by name."""
    paused, usage = fair_keys.paused(snapshot), fair_keys.recent_usage(snapshot, queue)
    unkeyed, needed = fair_keys.unkeyed_backlog(snapshot, queue), paging.page * paging.limit + 1
    blocked = fair_keys.blocked(snapshot, queue)
    if search:
        listed = _matching(snapshot, queue, search, [*paused, *usage, *blocked.jobs], needed)
    else:
        waiting = sorted({*fair_keys.with_ready_jobs(snapshot, queue, needed), *blocked.jobs})
        listed = [*paused, *usage, *[NO_KEY] * bool(unkeyed.oldest), *waiting]
    page = paging.cut(list(dict.fromkeys(listed)) if any(listed) else [])
    backlogs = fair_keys.backlogs(snapshot, queue, page.rows) | {NO_KEY: unkeyed}
    weights = fair_keys.set_weights(snapshot, page.rows)
    samples = {name: blocked.samples[name] for name in page.rows if name in blocked.samples}
    samples |= {name: usage[name].job for name in page.rows if name in usage}
    samples |= {name: one.job for name, one in backlogs.items() if one.job}
    jobs = {job.id: job for job in reads.load(snapshot, list(samples.values()), whole=True)}

    def view(name: str) -> FairKeyView:
        backlog, used = backlogs.get(name, Backlog()), usage.get(name)
        job = jobs.get(samples.get(name, 0))
        shown = job.scrub.key(name) if job else privacy.key(name)
        reference = name
        if shown != name:
            reference = privacy.reference("fair", job.id) if job else hidden_keys.of_set_key(name)
        weight = weights.get(name) or backlog.weight or (used.weight if used else None)
        return FairKeyView(
            names.split(shown)[1] if name else None,
            reference if name else None,
            backlog.ready,
            blocked.of(name),
            max(snapshot.age(backlog.oldest), 0) if backlog.oldest else None,
            weight if name else 1,
            name in weights,
            used.share if used else 0 if usage else None,
            paused.get(name),
        )

    # A key that matches only in a hidden part is left out, as a match would confirm a guess.
    views, exact = map(view, page.rows), names.of("fair", search)
    return page.showing(
        [one for one in views if one.reference == exact or _has(one.text or "", search)]
    )


def _has(text: str, search: str) -> bool:
    return search.casefold() in text.casefold()


def _matching(
    snapshot: Snapshot, queue: str, search: str, known: list[str], needed: int
) -> list[str]:
    """Any part is looked for in the first keys; past those, the index finds a key by its start."""
    exact = names.of("fair", search)
    is_there = fair_keys.backlogs(snapshot, queue, [exact]) or exact in known
    is_there = is_there or bool(fair_keys.set_weights(snapshot, [exact]))
    first = fair_keys.with_ready_jobs(snapshot, queue, CAP)
    later = fair_keys.with_ready_jobs(snapshot, queue, needed, after=exact)
    found = [*known, *first, *(name for name in later if name.startswith(exact))]
    alike = (name for name in found if _has(names.split(name)[1], search))
    visible = [name for name in alike if _has(privacy.key_text(names.split(name)[1]), search)]
    return [exact, *visible] if is_there and privacy.key(exact) == exact else visible


def shape(snapshot: Snapshot, queue: object, search: object, paging: Paging) -> Shape:
    name = inputs.meant(inputs.name("queue", queue), queue_reads.read(snapshot))
    shown = read(snapshot, name, inputs.search(search), paging)
    items = (
        {
            "key": key.text,
            "ready": key.ready,
            "blocked": key.blocked,
            "oldest_wait_seconds": key.waited,
            "weight": key.weight,
            "weight_is_set": key.is_weight_set,
            "recent_share": key.share,
            "pause": key.pause and {one: getattr(key.pause, one) for one in _PAUSE_FACTS},
            "text": key.pause and key.pause.sentence(snapshot.now, "key"),
        }
        for key in shown.rows
    )
    return paging.shape(shown, items)
