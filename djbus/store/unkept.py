"""Telling a job with `keep=0` that has succeeded from one that was rolled back.

Neither leaves a row. So the process that enqueues one notes its id until the commit.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from djbus import private_apis
from djbus.db.caller import Caller

# By job, the `on_commit` hook that forgets it. A rollback drops the hook, and so leaves the entry.
_uncommitted: dict[int, Callable[[], None]] = {}
# Beyond this many, the oldest half is forgotten, or rollbacks would fill a long-lived process.
_MOST_NOTED = 100_000


def note(caller: Caller, jobs: Sequence[int]) -> None:
    """Note that these jobs, which have `keep=0`, have just been inserted."""

    def forget() -> None:
        for job in jobs:
            _uncommitted.pop(job, None)

    if len(_uncommitted) > _MOST_NOTED:
        for job in list(islice(_uncommitted, _MOST_NOTED // 2)):
            _uncommitted.pop(job, None)
    _uncommitted.update(dict.fromkeys(jobs, forget))
    if caller.has_commit_hook:
        caller.connection.on_commit(forget)


def not_committed(caller: Caller, jobs: Iterable[int]) -> set[int]:
    """Those that are not known to be committed, and are no part of the caller's transaction."""
    if not (noted := {job: hook for job in jobs if (hook := _uncommitted.get(job))}):
        return set()
    pending = {id(hook) for _, hook, _ in private_apis.commit_hooks(caller.connection)}
    return {job for job, hook in noted.items() if id(hook) not in pending}
