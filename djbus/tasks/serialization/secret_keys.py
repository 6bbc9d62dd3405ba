"""Keys and labels that are made from a secret, which are stored as a digest."""

import re
from collections.abc import Mapping
from functools import lru_cache
from string import Formatter
from typing import Any

from djbus.limits import names
from djbus.tasks.parameters import fill_template
from djbus.tasks.serialization import secret_values
from djbus.tasks.serialization.secret_arguments import SecretArguments
from djbus.tasks.serialization.tags import REDACTED


def digest(text: str) -> str:
    """Equal texts give equal digests in every project and under any SECRET_KEY, as limits need."""
    return f"{REDACTED}{names.digest(text)}"


def fill(template: str, arguments: Mapping[str, Any], secret: SecretArguments) -> str:
    """Fill in a template, and give the digest of the whole if any of its fields is secret."""
    text = fill_template(template, arguments)
    for field, name, steps in _fields(template):
        if secret.has_name(name) or any(map(secret.matches, steps)):
            return digest(text)
        value = Formatter().get_field(field, (), arguments)[0] if steps else arguments[name]
        if any(secret_values.inside(secret, value)):
            return digest(text)
    return text


@lru_cache(maxsize=1024)
def _fields(template: str) -> list[tuple[str, str, list[str]]]:
    """Each field, with the argument that it names and the keys and attributes that follow."""
    fields = [field for _, field, _, _ in Formatter().parse(template) if field]
    paths = [re.findall(r"[^.\[\]]+", field) for field in fields]
    return [(field, path[0], path[1:]) for field, path in zip(fields, paths, strict=True)]
