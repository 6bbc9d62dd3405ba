"""`djbus.jobs()`: the dashboard's search, from code."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import count
from typing import Any, overload

from django.db.models import Model

from djbus import compat


class Jobs(Sequence["compat.TaskResult[..., Any]"]):
    """Results, newest first. Like a QuerySet, it reads as far as it is used, and keeps that."""

    def __init__(self, unread: "Iterator[compat.TaskResult[..., Any]]") -> None:
        self._unread = unread
        self._read: list[compat.TaskResult[..., Any]] = []

    def _has(self, index: int) -> bool:
        while len(self._read) <= index and (result := next(self._unread, None)):
            self._read.append(result)
        return index < len(self._read)

    @overload
    def __getitem__(self, index: int) -> "compat.TaskResult[..., Any]": ...
    @overload
    def __getitem__(self, index: slice) -> "list[compat.TaskResult[..., Any]]": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            is_forward = (
                index.stop is not None and min(index.start or 0, index.stop, index.step or 1) >= 0
            )
            self._has(index.stop - 1 if is_forward else sys.maxsize)
        else:
            self._has(index if index >= 0 else sys.maxsize)
        return self._read[index]

    def __iter__(self) -> "Iterator[compat.TaskResult[..., Any]]":
        for index in count():
            if not self._has(index):
                return
            yield self._read[index]

    def __len__(self) -> int:
        self._has(sys.maxsize)
        return len(self._read)

    def __bool__(self) -> bool:
        return self._has(0)

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, list | Jobs) else NotImplemented

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        ids = [result.id for result in self[:20]]
        return f"<Jobs [{', '.join([*ids, *['...'] * self._has(20)])}]>"


def jobs(
    task: object = None,
    *,
    args: Mapping[str, object] | None = None,
    about: Model | None = None,
    state: str | None = None,
    queue: str | None = None,
    label: str | Mapping[str, object] | None = None,
    since: str | datetime | timedelta | None = None,
    until: str | datetime | timedelta | None = None,
    deliveries: bool = False,
) -> Jobs:
    """Find the jobs that match all that is given, in any state, and give their results.

    for result in djbus.jobs(task=send_receipt, args={"order_id": 17}):
        print(djbus.why(result))
    """
    # The search imports models, and this name can be imported before the apps have loaded.
    from djbus.insight.search.from_code import find

    return Jobs(
        find(
            task,
            args=args,
            about=about,
            state=state,
            queue=queue,
            label=label,
            since=since,
            until=until,
            deliveries=deliveries,
        )
    )
