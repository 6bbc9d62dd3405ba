"""The parameters of a task and the fields of a class, with their annotations evaluated."""

import dataclasses
import datetime
import decimal
import inspect
import pathlib
import sys
import typing
import uuid
from collections import Counter, abc
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple, NotRequired, Required, get_args, get_origin

from django.apps import apps

from djbus.tasks.definition import OwnTask
from djbus.tasks.parameters import parameters_of

# The default of a member that has none, and the annotation that could not be evaluated.
NOTHING: Any = inspect.Parameter.empty
# The default of a member that works out its own, so that it cannot be shown.
COMPUTED: Any = object()


class Member(NamedTuple):
    name: str
    annotation: Any
    default: Any = NOTHING

    @property
    def is_required(self) -> bool:
        return self.default is NOTHING


def of_task(task: OwnTask) -> list[Member]:
    module = inspect.unwrap(task.func).__module__
    if task.chunk:
        items = parameters_of(task.func, False).listed()[0]
        [item, *_] = get_args(bare(_evaluated(items.annotation, module))) or [Any]
        return [Member(task.parameters.names[0], item)]
    found = []
    for one in task.parameters.listed():
        annotation = _evaluated(one.annotation, module)
        if one.kind is one.VAR_POSITIONAL:
            found.append(Member(one.name, list[annotation], []))  # type: ignore[valid-type]
        elif one.kind is one.VAR_KEYWORD:
            found.append(Member(one.name, dict[str, annotation], {}))  # type: ignore[valid-type]
        elif one.default is None and annotation is not NOTHING:
            found.append(Member(one.name, typing.Optional[annotation], None))  # noqa: UP045
        elif one.annotation is NOTHING and one.default is not NOTHING:
            # A default is the best clue to the type. Sentinels are plain objects, which take all.
            found.append(Member(one.name, type(one.default), one.default))
        else:
            found.append(Member(one.name, annotation, one.default))
    return found


def of_class(kind: Any) -> list[Member]:
    """The fields of a dataclass that its constructor takes, or the keys of a TypedDict."""
    if not dataclasses.is_dataclass(kind):
        return [
            Member(
                name,
                _evaluated(annotation, kind.__module__),
                NOTHING if name in kind.__required_keys__ else COMPUTED,
            )
            for name, annotation in kind.__annotations__.items()
        ]
    found = []
    for field in (one for one in dataclasses.fields(kind) if one.init):
        default = NOTHING if field.default_factory is dataclasses.MISSING else COMPUTED
        default = default if field.default is dataclasses.MISSING else field.default
        found.append(Member(field.name, _evaluated(field.type, kind.__module__), default))
    return found


def bare(annotation: Any) -> Any:
    """Look through `Annotated`, `NewType`, a `type` statement and the like."""
    if get_origin(annotation) in (Annotated, Required, NotRequired):
        return bare(get_args(annotation)[0])
    for attribute in ("__supertype__", "__value__"):
        if not isinstance(annotation, type) and hasattr(annotation, attribute):
            return bare(getattr(annotation, attribute))
    return annotation


def _evaluated(annotation: Any, module: str) -> Any:
    """Evaluate each by itself, so that one which fails spoils no other."""
    if annotation is NOTHING:
        return Any
    names = {**_often_imported_late(), **getattr(sys.modules.get(module), "__dict__", {})}
    holder = SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, names)["value"]
    except Exception:  # noqa: BLE001
        return NOTHING


def _often_imported_late() -> dict[str, object]:
    """The names that a module may import only under `TYPE_CHECKING`."""
    models = apps.get_models()
    counts = Counter(model.__name__ for model in models)
    return {
        **{name: getattr(abc, name) for name in ("Sequence", "Mapping", "Iterable", "Collection")},
        **{name: getattr(datetime, name) for name in ("date", "datetime", "time", "timedelta")},
        **{"Decimal": decimal.Decimal, "UUID": uuid.UUID, "Path": pathlib.Path},
        **{model.__name__: model for model in models if counts[model.__name__] == 1},
    }
