"""`djbus.jobs()`: the dashboard's search, from code."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import count
from typing import Any, overload

from django.db.models import Model, Q

from djbus import compat
from djbus.conf import language, values
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption
from djbus.insight.base import inputs
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import shapes
from djbus.insight.jobs.filters import Filter, Search
from djbus.insight.search import pages, terms
from djbus.insight.search.scan import NEWEST, Scan
from djbus.store import records
from djbus.tasks import registry, results

_AT_ONCE = 100


class Jobs(Sequence["compat.TaskResult[..., Any]"]):
    """Results, newest first. Like a QuerySet, it reads as far as it is used, and keeps that."""

    def __init__(self, tab: str, chosen: Filter) -> None:
        self._unread = _search(tab, chosen)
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
            self._has(index.stop - 1 if is_forward else NEWEST)
        else:
            self._has(index if index >= 0 else NEWEST)
        return self._read[index]

    def __iter__(self) -> "Iterator[compat.TaskResult[..., Any]]":
        for index in count():
            if not self._has(index):
                return
            yield self._read[index]

    def __len__(self) -> int:
        self._has(NEWEST)
        return len(self._read)

    def __bool__(self) -> bool:
        return self._has(0)

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, list | Jobs) else NotImplemented

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        ids = [result.id for result in self[:20]]
        return f"<Jobs [{', '.join([*ids, *['...'] * self._has(20)])}]>"


def _search(tab: str, chosen: Filter) -> "Iterator[compat.TaskResult[..., Any]]":
    """Each step has a snapshot of its own, so none is open while the caller works."""
    reached = NEWEST
    while reached:
        with reading() as snapshot:
            hits, reached = Scan(snapshot, pages.sources(tab), chosen).step(_AT_ONCE, reached)
        for hit in hits:
            if record := records.find(Caller(), hit.id):
                yield results.of_record(record)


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
    tab = "all" if state is None else inputs.choice("state", state, shapes.STATES)
    path = None if task is None else _path_of(task)
    given = {"task": path, "queue": queue, "since": _moment(since), "until": _moment(until)}
    given["about"] = None if about is None else _reference(about)
    labels = [f"{k}={v}" for k, v in label.items()] if isinstance(label, Mapping) else [label]
    for name, text in [*given.items(), *(("label", one) for one in labels)]:
        if text is not None and not str(text).strip():
            raise InvalidOption(f"The {name} is empty. Leave it out to match any.")
    if args is not None and not (
        isinstance(args, Mapping) and all(isinstance(name, str) and name for name in args)
    ):
        raise InvalidOption(f'args is like {{"order_id": 17}}, not {values.brief(args)}.')
    if args or about is not None:
        registry.discover()
    with language.english(), reading() as snapshot:
        wider = {"deliveries": deliveries or path}
        chosen = shapes.job_filter(snapshot, given | wider, dead=tab == "dead")
        for one in filter(None, labels):
            labelled = shapes.job_filter(snapshot, {"label": one}, dead=False)
            chosen.conditions[f"label {one}"] = labelled.conditions["label"]
        try:
            chosen.searches |= {"arg": Search(terms.of_values(args))} if args else {}
        except ValueError as error:
            raise InvalidOption(str(error)) from None
    if not isinstance(task, str | None):
        # A task is matched by its whole path, and by those that it had before.
        paths = [path, *getattr(task, "aliases", ())]
        chosen.conditions["task"] = Q(task__in=paths)
    return Jobs(tab, chosen)


def _path_of(task: object) -> str:
    """A task of Celery's goes by its name."""
    path = task if isinstance(task, str) else getattr(task, "module_path", None)
    if not isinstance(path := getattr(task, "name", None) if path is None else path, str):
        raise InvalidOption(f"task is a task or its path, not {values.brief(task)}.")
    return path


def _reference(about: object) -> str:
    if not isinstance(about, Model):
        raise InvalidOption(f"about is a saved model instance, not {values.brief(about)}.")
    try:
        return terms.reference(about)
    except ValueError:
        raise InvalidOption(f"about is a {type(about).__name__} that is not saved.") from None


def _moment(given: str | datetime | timedelta | None) -> str | None:
    if isinstance(given, timedelta):
        return f"{given.total_seconds():f}s"
    return given.isoformat() if isinstance(given, datetime) else given
