"""What `djbus.jobs()` was asked for, and the results that match that."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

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


def find(
    task: object,
    *,
    args: Mapping[str, object] | None,
    about: Model | None,
    state: str | None,
    queue: str | None,
    label: str | Mapping[str, object] | None,
    since: str | datetime | timedelta | None,
    until: str | datetime | timedelta | None,
    deliveries: bool,
) -> "Iterator[compat.TaskResult[..., Any]]":
    """Bad input is refused at once, though no job is read until a result is asked for."""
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
    return _search(tab, chosen)


def _search(tab: str, chosen: Filter) -> "Iterator[compat.TaskResult[..., Any]]":
    """Each step has a snapshot of its own, so none is open while the caller works."""
    reached = NEWEST
    while reached:
        with reading() as snapshot:
            hits, reached = Scan(snapshot, pages.sources(tab), chosen).step(_AT_ONCE, reached)
        for hit in hits:
            if record := records.find(Caller(), hit.id):
                yield results.of_record(record)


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
