"""Waiting for results: often at first, so that a quick job's result comes at once."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from celery import states
from celery.exceptions import TimeoutError as CeleryTimeout

from djbus.contrib.celery.results import lookup
from djbus.contrib.celery.results.lookup import Meta
from djbus.db.caller import Caller
from djbus.exceptions import BusError
from djbus.store import unkept

_SHORTEST_NAP, _LONGEST_NAP = 0.005, 0.25


class Waiting:
    """The methods of a result backend that wait."""

    supports_native_join = True

    def wait_for_pending(
        self: Any, result: Any, callback: Any = None, propagate: bool = True, **options: Any
    ) -> Any:
        _refuse_if_endless(result)
        [(_, meta)] = self.get_many([result.id], **options)
        if meta["status"] in states.PROPAGATE_STATES and options.get("on_interval"):
            # This raises the error of a member or an earlier link, as a later `get` would.
            options["on_interval"]()
        result._maybe_set_cache(meta)
        return result.maybe_throw(propagate=propagate, callback=callback)

    def iter_native(self: Any, result: Any, **options: Any) -> Iterator[tuple[str, Any]]:
        _refuse_if_endless(result)
        members = {one.id: one for one in result.results if not hasattr(one, "results")}
        for task_id, meta in self.get_many(members, **options):
            members[task_id]._maybe_set_cache(dict(meta))
            yield task_id, meta
        yield from ((one.id, one.results) for one in result.results if hasattr(one, "results"))

    def get_many(
        self: Any,
        task_ids: Iterable[str],
        timeout: float | None = None,
        interval: float | None = None,
        no_ack: bool = True,
        on_message: Callable[[Meta], object] | None = None,
        on_interval: Callable[[], object] | None = None,
        max_iterations: int | None = None,
    ) -> Iterator[tuple[str, Meta]]:
        self._ensure_not_eager()
        began, rounds = time.monotonic(), 0
        waiting = {str(task_id): task_id for task_id in task_ids}
        seen: dict[str, object] = {}
        while waiting:
            asked_at = time.monotonic()
            for found in lookup.find(waiting):
                meta = lookup.meta_of(self, found)
                news = (meta["status"], found.value)
                if on_message and meta["status"] != states.PENDING and seen.get(found.name) != news:
                    seen[found.name] = news
                    on_message(meta)
                if meta["status"] in states.READY_STATES:
                    yield waiting.pop(found.name), meta
            if not waiting or (rounds := rounds + 1) == max_iterations:
                return
            if on_interval:
                on_interval()
            now = time.monotonic()
            left = _LONGEST_NAP if timeout is None else began + timeout - now
            if left <= 0:
                raise CeleryTimeout("The operation timed out.")
            # A wait for many results rests for as long as it took to read them.
            nap = max((now - began) / 10, now - asked_at, _SHORTEST_NAP)
            time.sleep(min(nap, _LONGEST_NAP, interval or _LONGEST_NAP, left))


def _refuse_if_endless(result: Any) -> None:
    caller = Caller()
    if not caller.in_transaction:
        return
    live = [one for one in lookup.find(_ids(result)) if one.job and not one.finished_at]
    if any(unkept.uncommitted_writer(caller, one.job or 0) for one in live):
        raise BusError(
            "get() would wait for ever: the task was sent in this transaction, and no worker sees "
            "it until that commits. Call get() after the commit, as in a view with "
            "@transaction.non_atomic_requests. In a test, call djbus.testing.drain() first."
        )
    if live:
        with caller.connection.cursor() as cursor:
            cursor.execute("SHOW transaction_isolation")
            [level] = cursor.fetchone()
        if level != "read committed":
            raise BusError(
                f"get() would wait for ever: a transaction at the level {level} never sees the "
                "task end. Call get() outside the transaction."
            )


def _ids(result: Any) -> Iterator[str]:
    """The ids of a result, of its members, and of all that come before them in their chains."""
    while result is not None:
        yield getattr(result, "id", None) or ""
        for member in getattr(result, "results", None) or ():
            yield from _ids(member)
        result = getattr(result, "parent", None)
