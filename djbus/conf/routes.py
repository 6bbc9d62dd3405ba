"""djbus's place among the project's URLs."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import unquote

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.urls import (
    NoReverseMatch,
    ResolverMatch,
    URLPattern,
    URLResolver,
    get_resolver,
    get_script_prefix,
    get_urlconf,
    resolve,
    reverse,
)
from django.utils.translation import get_language

V = TypeVar("V", bound=Callable[..., Any])


class OptionalPattern(URLPattern):
    """A route that exists only while `is_on()`. Otherwise its path is left to the project."""

    def __init__(self, route: URLPattern, is_on: Callable[[], bool]) -> None:
        super().__init__(route.pattern, route.callback, route.default_args, route.name)
        self.is_on = is_on

    def resolve(self, path: str) -> ResolverMatch | None:
        match = super().resolve(path)
        return match if match and self.is_on() else None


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


def _path(name: str, /, **values: object) -> str:
    return unquote(reverse(name, kwargs=values)).removeprefix(get_script_prefix())


def prefix(namespace: str) -> str:
    """Where the project includes djbus's URLs, such as "bus/", without a language."""
    path = _path(f"{namespace}:overview")
    return path.removeprefix(f"{get_language()}/")


def shadowed(namespace: str, patterns: Iterable[URLPattern]) -> Iterator[tuple[str, ResolverMatch]]:
    """Give a URL of each of djbus's patterns that leads to another view, with that view."""
    for pattern in patterns:
        if isinstance(pattern, OptionalPattern) and not pattern.is_on():
            continue
        values = dict.fromkeys(pattern.pattern.regex.groupindex, 1)
        try:
            path = "/" + _path(f"{namespace}:{pattern.name}", **values)
        except NoReverseMatch:
            # The project's prefix has a parameter, for which no value is known.
            return
        try:
            match = resolve(path)
        except Exception:  # noqa: BLE001
            # A project's path converter may query a database that is not migrated yet.
            continue
        if "djbus" not in match.app_names:
            yield path, match


def standalone(view: V) -> V:
    """Exempt a view from LoginRequiredMiddleware and from ATOMIC_REQUESTS."""
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    return login_not_required(view)
