"""Which arguments of a job are secret, by the names of its task's parameters."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

from djbus import compat, private_apis
from djbus.store.fleet.declarations import Declared
from djbus.tasks.adoption import as_own
from djbus.tasks.definition import OwnTask, library
from djbus.tasks.parameters import ItemParameters, Parameters
from djbus.tasks.serialization import redaction, signatures

KIND = "parameters"


class ParameterNames(NamedTuple):
    """What must be known of a task to tell its secret arguments. It is stored as JSON."""

    positional: Sequence[str] = ()
    # The name that any further positional arguments go by.
    rest: str = ""
    # The names under `@sensitive_variables`, where "*" stands for all.
    sensitive: Sequence[str] = ()
    # If a decorator may add or take arguments, its own positional parameters. Otherwise None.
    wrapper: Sequence[str] | None = None
    # What a chunked task calls its list. Each item is as secret as the list.
    chunk: str = ""

    @classmethod
    def of(cls, task: OwnTask) -> Self:
        if task.is_subscriber:
            # A publisher in another project must make the same keys, and has only the templates.
            return cls(["event"])
        return cls.of_function(task.func, task.parameters)

    @classmethod
    @lru_cache(maxsize=4096)
    def of_function(cls, func: Callable[..., Any], parameters: Parameters) -> Self:
        names = parameters.names
        count = sum(parameters.name_at(index) == repr(name) for index, name in enumerate(names))
        marked = private_apis.sensitive_variables_of(func)
        if isinstance(parameters, ItemParameters):
            return cls(names, sensitive=marked, chunk="".join(parameters.of_list.names[:1]))
        wrapper = None
        # A wrapper that takes more arguments than its function has is not known to pass them on.
        if hasattr(func, "__wrapped__") and not parameters.signature_error(len(names) + 1):
            wrapper = [name for name in _positional_names(func) if name in names]
        return cls(names[:count], "".join(names[count : count + 1]), marked, wrapper)

    @classmethod
    def read(cls, declared: Mapping[str, Any]) -> Self:
        return cls(**{name: declared[name] for name in cls._fields if name in declared})

    def marks(self, name: str) -> bool:
        return "*" in self.sensitive or name in self.sensitive

    def at(self, index: int, count: int) -> Sequence[str]:
        """The names that one of `count` positional arguments may go by."""
        names = self.positional
        if self.wrapper is None:
            return names[index : index + 1] or [self.rest]
        # The decorator may supply the first arguments that are missing, or take the surplus.
        missing = len(self.positional) - count
        ahead = len(self.positional) if self.rest else max(missing, 0)
        first = min(max(index + min(missing, 0), 0), len(names))
        return [*[*names, self.rest][first : index + ahead + 1], *self.wrapper[index : index + 1]]


def _positional_names(func: object) -> Sequence[str]:
    code = getattr(func, "__code__", None)
    return code.co_varnames[: code.co_argcount] if code else ()


def _defaults(func: object) -> dict[str, object]:
    """`inspect.signature` would evaluate the annotations, which can fail on Python 3.14."""
    given = reversed(getattr(func, "__defaults__", None) or ())
    by_position = dict(zip(reversed(_positional_names(func)), given, strict=False))
    return by_position | (getattr(func, "__kwdefaults__", None) or {})


class SecretArguments(NamedTuple):
    """A task's secret arguments, by every version of its parameters that is known."""

    versions: Sequence[ParameterNames] = ()
    # Whether the task looks like this project's, though nothing tells its parameters.
    is_in_doubt: bool = False
    # Whether a name is that of a secret.
    matches: Callable[[object], bool] = redaction.is_secret

    @classmethod
    def of(cls, task: OwnTask) -> Self:
        return cls([ParameterNames.of(task)])

    @classmethod
    def find(cls, path: str, declared: Mapping[str, Any] | None = None) -> Self:
        """Join what a `runbus` declared with what this process has imported. It imports nothing."""
        versions = []
        if declared and declared.keys() != {"signature"}:
            versions.append(ParameterNames.read(declared))
        module, _, name = path.rpartition(".")
        found: Any = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if compat.is_task(found):
            versions.append(ParameterNames.of(as_own(found)))
        elif library.current and (found := library.current.find(path)):
            versions.append(ParameterNames.of(found))
        return cls(versions, not versions and module.partition(".")[0] in sys.modules)

    def in_keys(self) -> Self:
        """The secrets that must stay out of keys and labels."""
        return self._replace(matches=redaction.is_secret_in_key, is_in_doubt=False)

    def has_name(self, name: str) -> bool:
        return self.matches(name) or any(
            one.marks(name)
            or (one.chunk and name == "item" and (self.matches(one.chunk) or one.marks(one.chunk)))
            for one in self.versions
        )

    def has_parameter(self) -> bool:
        """Whether an argument can be secret though its name is not in the call."""
        if self.is_in_doubt or any(one.sensitive for one in self.versions):
            return True
        groups = (
            (*one.positional, one.rest, one.chunk, *(one.wrapper or ())) for one in self.versions
        )
        return any(self.matches(name) for names in groups for name in names)

    def has_position(self, index: int, value: object, count: int) -> bool:
        if self.is_in_doubt:
            return isinstance(value, str)
        return any(self.has_name(name) for one in self.versions for name in one.at(index, count))


def declarations(imported: Iterable[OwnTask]) -> Iterator[Declared]:
    """Declare each task's parameters and templates, for the pages, which never import a task."""
    tasks = {task.module_path: task for task in imported}
    by_path = {alias: task for task in tasks.values() for alias in task.aliases} | tasks
    for path, task in sorted(by_path.items()):
        if task.is_subscriber:
            continue
        names, templates = ParameterNames.of(task), _templates(task)
        definition = names._asdict() | templates if any(names) or templates else {}
        if (signature := signatures.outline(task.parameters)) is not None:
            definition["signature"] = signature
        if definition:
            yield Declared(KIND, path, definition)


def _templates(task: OwnTask) -> dict[str, Any]:
    """The task's labels with the plain defaults that they read, and its keys that are text."""
    limits = (task.concurrency, task.rate_limit, task.ordered, task.fair)
    texts = (limit.key for limit in limits if limit)
    keys: list[object] = [task.module_path if key is None else key for key in texts]
    keys += [task.unique.key] if task.unique else []
    secret, read = SecretArguments.of(task), " ".join(task.labels.values())
    defaults = {
        name: default
        for name, default in _defaults(inspect.unwrap(task.func)).items()
        if f"{{{name}" in read
        and type(default) in (str, int, bool, type(None))
        and not secret.has_name(name)
    }
    found = {
        "keys": [key for key in keys if isinstance(key, str)],
        "labels": dict(task.labels),
        "defaults": defaults,
    }
    return {name: part for name, part in found.items() if part}
