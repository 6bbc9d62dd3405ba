"""What lets a frozen task pass for the function that it was made from."""

from dataclasses import FrozenInstanceError
from typing import TYPE_CHECKING, Any, TypeVar

Kind = TypeVar("Kind", bound=type)
_OF_FUNCTION = ("__name__", "__qualname__", "__annotations__", "__type_params__")
_IN_PLACE_OF_CELERY = {
    "delay": "{name}.enqueue(...)",
    "delay_on_commit": "{name}.enqueue(...), which takes effect when the transaction commits",
    "apply_async": (
        "{name}.using(delay=..., run_after=..., queue_name=...).enqueue(*args, **kwargs), where "
        "delay is Celery's countdown and run_after is its eta"
    ),
    "apply": "{name}(...) to run it here and now",
    **dict.fromkeys(("s", "si", "signature"), "djbus.job({name}, ...)"),
}


class _OfFunction(str):
    """A class's own `__doc__` or `__module__`, in place of which an instance has its function's."""

    attribute: str

    def __get__(self, task: Any, kind: type | None = None) -> Any:
        return str(self) if task is None else getattr(task.func, self.attribute)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class FunctionLike:
    """Gives a task its function's name, doc and signature, and lets a test patch its methods."""

    # A template would otherwise run the task to render `{{ result.task.name }}`.
    do_not_call_in_templates = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for attribute in ("__doc__", "__module__"):
            own = _OfFunction(vars(cls)[attribute] or cls.__name__)
            own.attribute = attribute
            setattr(cls, attribute, own)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name == "__wrapped__":
                return self.func
            if name in _OF_FUNCTION:
                return getattr(self.func, name)
            if name == "delay" and self.start_delay is not None:
                return self.start_delay
            if instead := _IN_PLACE_OF_CELERY.get(name):
                advice = instead.format(name=self.__name__)
                raise AttributeError(f"A djbus task has no {name}(). Write {advice}.")
            return object.__getattribute__(self, name)


def _refuse_field(task: Any, name: str) -> None:
    if name in task.__dataclass_fields__:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")


def _set(task: Any, name: str, value: object) -> None:
    _refuse_field(task, name)
    object.__setattr__(task, name, value)


def _delete(task: Any, name: str) -> None:
    _refuse_field(task, name)
    object.__delattr__(task, name)


def freeze_only_fields(kind: Kind) -> Kind:
    """A frozen dataclass refuses every attribute, and so `mock.patch.object(task, "enqueue")`."""
    kind.__setattr__, kind.__delattr__ = _set, _delete  # type: ignore[assignment,method-assign]
    return kind
