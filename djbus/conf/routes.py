"""djbus's place among the project's URLs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.urls import URLResolver, get_resolver, get_urlconf

V = TypeVar("V", bound=Callable[..., Any])


@lru_cache(maxsize=16)
def _find(resolver: URLResolver, app: str) -> tuple[str, ...]:
    found = list(resolver.app_dict.get(app, []))
    for outer, (_, inner) in resolver.namespace_dict.items():
        if outer not in found:
            found += [f"{outer}:{name}" for name in _find(inner, app)]
    return tuple(found)


def namespaces(app: str = "djbus") -> tuple[str, ...]:
    """List the namespaces under which the project's URLs include an application."""
    return _find(get_resolver(get_urlconf()), app)


def standalone(view: V) -> V:
    """Exempt a view from LoginRequiredMiddleware and from ATOMIC_REQUESTS."""
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    return login_not_required(view)
