"""The context that a job starts in.

Django keeps the language, the time zone, the script prefix and the URLconf in context variables,
so a new context forgets them along with the project's own.
"""

import contextlib
import sys
import threading
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any

from django.core.cache import caches

from djbus import compat

_local = threading.local()


class Contexts:
    """Makes a copy of one context for each job."""

    def __init__(self, first: Context) -> None:
        self._first = first
        self.new: Callable[[], Context] = first.copy
        sentry = sys.modules.get("sentry_sdk")
        if sentry and hasattr(sentry, "get_isolation_scope"):
            self._scope_class = sentry.Scope
            self._scopes = sentry.get_isolation_scope(), sentry.get_current_scope()
            self.new = self._with_sentry_scopes

    @staticmethod
    def of_this_thread() -> "Contexts":
        """The jobs of a thread share cache and task backends, and so a cache's connections."""
        if not hasattr(_local, "contexts"):
            (first := Context()).run(_create_backends)
            _local.contexts = Contexts(first)
        contexts: Contexts = _local.contexts
        return contexts

    @staticmethod
    def of_the_caller() -> "Contexts":
        _create_backends()
        return Contexts(copy_context())

    def _with_sentry_scopes(self) -> Context:
        """Sentry changes a scope in place, so each job gets copies of those set up at the start."""
        context, (isolation, current) = self._first.copy(), self._scopes
        context.run(self._scope_class.set_isolation_scope, isolation.fork())
        context.run(self._scope_class.set_current_scope, current.fork())
        return context


def _create_backends() -> None:
    handlers: list[Any] = [caches, compat.task_backends]
    for handler in handlers:
        for alias in handler:
            # A backend that is misconfigured raises again in the job that uses it.
            with contextlib.suppress(Exception):
                handler[alias]
