"""Keys and labels that are made from a secret, which are stored as a digest."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from string import Formatter
from typing import Any

from djbus.limits import names
from djbus.tasks.definition import OwnTask
from djbus.tasks.parameters import Parameters, fill_template
from djbus.tasks.serialization import secret_values
from djbus.tasks.serialization.secret_arguments import ParameterNames, SecretArguments
from djbus.tasks.serialization.tags import REDACTED


def secret_of(task: OwnTask) -> SecretArguments:
    """What must stay out of the task's keys and labels. Every enqueue asks, so it is kept."""
    if task.is_subscriber:
        return SecretArguments.of(task).in_keys()
    return _in_keys(task.func, task.parameters)


@lru_cache(maxsize=4096)
def _in_keys(func: Callable[..., Any], parameters: Parameters) -> SecretArguments:
    return SecretArguments([ParameterNames.of_function(func, parameters)]).in_keys()


def digest(text: str) -> str:
    """Equal texts give equal digests in every project and under any SECRET_KEY, as limits need."""
    return f"{REDACTED}{names.digest(text)}"


class _SetsInOrder(Formatter):
    """Python prints a set in an order that differs from one process to the next."""

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(map(repr, value)))}}}"
        return super().convert_field(value, conversion)


def fill(template: str, arguments: Mapping[str, Any], secret: SecretArguments) -> str:
    """Fill in a template, and give the digest of the whole if any of its fields is secret."""
    text = fill_template(template, arguments)
    if "{" in text:
        text = _SetsInOrder().vformat(template, (), arguments)
    for field, name, steps in _fields(template):
        if secret.has_name(name) or any(map(secret.matches, steps)):
            return digest(text)
        value = Formatter().get_field(field, (), arguments)[0] if steps else arguments[name]
        if type(value) not in (str, int) and any(secret_values.inside(secret, value)):
            return digest(text)
    return text


@lru_cache(maxsize=1024)
def _fields(template: str) -> list[tuple[str, str, list[str]]]:
    """Each field, with the argument that it names and the keys and attributes that follow."""
    fields = [field for _, field, _, _ in Formatter().parse(template) if field]
    paths = [re.findall(r"[^.\[\]]+", field) for field in fields]
    return [(field, path[0], path[1:]) for field, path in zip(fields, paths, strict=True)]
