"""Which arguments of a job are secret, by the names of its task's parameters."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

from djbus import compat, private_apis
from djbus.store.declarations import Declared
from djbus.tasks.definition import AnyTask, OwnTask, adopt
from djbus.tasks.serialization import redaction

KIND = "parameters"
_marked = lru_cache(maxsize=4096)(private_apis.sensitive_variables_of)


class ParameterNames(NamedTuple):
    """What must be known of a task to tell its secret arguments. It is stored as JSON."""

    positional: Sequence[str] = ()
    # The name that any further positional arguments go by.
    rest: str = ""
    # The names under `@sensitive_variables`, where "*" stands for all.
    sensitive: Sequence[str] = ()

    @classmethod
    def of(cls, task: OwnTask) -> Self:
        if task.is_subscriber:
            # A publisher in another project must make the same keys, and has only the templates.
            return cls(["event"])
        parameters = task.parameters
        names = parameters.names
        count = sum(parameters.name_at(index) == repr(name) for index, name in enumerate(names))
        return cls(names[:count], "".join(names[count : count + 1]), _marked(task.func))

    def marks(self, name: str) -> bool:
        return "*" in self.sensitive or name in self.sensitive

    def at(self, index: int) -> str:
        return self.positional[index] if index < len(self.positional) else self.rest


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
        if declared:
            versions.append(ParameterNames(*(declared[one] for one in ParameterNames._fields)))
        module, _, name = path.rpartition(".")
        found: Any = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if issubclass(type(found), compat.Task):
            versions.append(ParameterNames.of(adopt(found)))
        return cls(versions, not versions and module.partition(".")[0] in sys.modules)

    def in_keys(self) -> Self:
        """The secrets that must stay out of keys and labels."""
        return self._replace(matches=redaction.is_secret_in_key, is_in_doubt=False)

    def has_name(self, name: str) -> bool:
        return self.matches(name) or any(one.marks(name) for one in self.versions)

    def has_position(self, index: int, value: object) -> bool:
        if self.is_in_doubt:
            return isinstance(value, str)
        return any(self.has_name(one.at(index)) for one in self.versions)


def declarations(registered: Iterable[OwnTask]) -> Iterator[Declared]:
    """Declare each task's parameters, for the pages, which never import a task."""
    tasks = {task.module_path: task for task in (*map(adopt, _imported()), *registered)}
    by_path = {alias: task for task in tasks.values() for alias in task.aliases} | tasks
    for path, task in sorted(by_path.items()):
        if not task.is_subscriber and any(names := ParameterNames.of(task)):
            yield Declared(KIND, path, names._asdict())


def _imported() -> Iterator[AnyTask]:
    """Search the imported modules, since Django's own `@task` registers its tasks nowhere."""
    for module in list(sys.modules.values()):
        if type(module) is type(sys):
            values = list(vars(module).values())
            yield from (one for one in values if issubclass(type(one), compat.Task))
