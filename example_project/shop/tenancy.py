"""The current store, carried from a request into its jobs, and from those into theirs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from django.http import HttpRequest, HttpResponse
from django.urls import is_valid_path

import djbus

Handler = Callable[[HttpRequest], HttpResponse]

_store: ContextVar[str | None] = ContextVar("store", default=None)

# The stores share the threads, so that one store's rush does not make another's customers wait.
BY_STORE = djbus.Fair("{labels[store]}")


def current_store() -> str:
    if (slug := _store.get()) is None:
        raise LookupError("No store is current. Wrap the call in `with in_store(slug):`.")
    return slug


@contextmanager
def in_store(slug: str | None) -> Iterator[None]:
    token = _store.set(slug)
    try:
        yield
    finally:
        _store.reset(token)


def store_request_middleware(get_response: Handler) -> Handler:
    """For Django's `MIDDLEWARE`: the store is the one that the URL names."""

    def middleware(request: HttpRequest) -> HttpResponse:
        match = is_valid_path(request.path_info)
        with in_store(match.kwargs.get("store") if match else None):
            return get_response(request)

    return middleware


class StoreJobMiddleware:
    """For `DJBUS["MIDDLEWARE"]`: a job runs in the store in which it was enqueued."""

    def on_enqueue(self, job: djbus.NewJob) -> None:
        if slug := _store.get():
            job.labels["store"] = slug

    def around_run(self, job: djbus.CurrentJob) -> AbstractContextManager[None]:
        return in_store(job.labels.get("store"))
