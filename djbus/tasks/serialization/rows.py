"""A saved model instance as its label, primary key and database, and its row read again."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from django.apps import apps
from django.db import connections, router
from django.db.models import Field, Model
from django.utils.connection import ConnectionDoesNotExist
from django.utils.functional import SimpleLazyObject

from djbus.exceptions import RowDeleted, UnknownType
from djbus.tasks.serialization.tags import DESCRIBED


class Row(NamedTuple):
    """Where to find a row. `key` has a value for each field of the primary key."""

    model: type[Model]
    key: tuple[Any, ...]
    database: str

    @classmethod
    def read(cls, label: str, key: Mapping[str, Any], database: str) -> "Row":
        try:
            model, _ = apps.get_model(label), connections[database]
        except LookupError:
            raise UnknownType(f"The model {label} does not exist in this code.") from None
        except ConnectionDoesNotExist:
            raise UnknownType(f"The database {database!r} is not in DATABASES.") from None
        parts = zip(_key_fields(model), key.values(), strict=True)
        return cls(model, tuple(field.to_python(part) for field, part in parts), database)

    @property
    def pk(self) -> Any:
        return self.key if len(self.key) > 1 else self.key[0]

    def __str__(self) -> str:
        return f"{self.model._meta.label} {', '.join(map(str, self.key))}"


def _key_fields(model: type[Model]) -> "list[Field[Any, Any]]":
    return model._meta.pk_fields


def describe(instance: Model) -> list[Any]:
    """Give what `Row.read` takes, or raise ValueError with the rest of a sentence about it."""
    if isinstance(instance, LazyRow):
        return list(vars(instance)["_stored"])
    model, state = instance.__class__, instance._state
    fields, name = _key_fields(model), model.__name__
    if state.adding:
        raise ValueError(f"is an unsaved {name}; save it first, or pass its primary key")
    if any(getattr(instance, field.attname) is None for field in fields):
        raise ValueError(f"is a deleted {name}, with no primary key; pass the values that you need")
    # The names of the fields let a secret key, such as a session's, be hidden as in any dict.
    key = {field.attname: _key_part(instance, field) for field in fields}
    return [model._meta.label, key, state.db or router.db_for_write(model, instance=instance)]


def _key_part(instance: Model, field: "Field[Any, Any]") -> int | str:
    value = field.to_python(getattr(instance, field.attname))
    if isinstance(value, int):
        return int(value)
    return str(value) if isinstance(value, DESCRIBED) else field.value_to_string(instance)


def fetch(wanted: Iterable[Row]) -> dict[Row, Model]:
    """Read those of the rows that exist, with one query for each model and database."""
    keys: dict[tuple[type[Model], str], list[Any]] = {}
    for row in dict.fromkeys(wanted):
        keys.setdefault((row.model, row.database), []).append(row.pk)
    found = {}
    for (model, database), pks in keys.items():
        for one in model._base_manager.using(database).filter(pk__in=pks):
            key = (field.to_python(getattr(one, field.attname)) for field in _key_fields(model))
            found[Row(model, tuple(key), database)] = one
    return found


def instance_of(row: Row, found: Mapping[Row, Model]) -> Model:
    if row not in found:
        message = f"{row} does not exist in the database {row.database!r}."
        raise _deleted_class(row.model)(message)
    return found[row]


@cache
def _deleted_class(model: type[Model]) -> type[RowDeleted]:
    """It is recorded under the name of `RowDeleted`, which can be imported."""
    bases = (RowDeleted, model.DoesNotExist)  # type: ignore[attr-defined]
    return type(RowDeleted.__name__, bases, {"__module__": RowDeleted.__module__})


class LazyRow(SimpleLazyObject):  # type: ignore[type-arg]
    """An instance outside its job, as in a result. Only a field beyond its key needs a query."""

    def __init__(self, *stored: Any) -> None:
        row = Row.read(*stored)
        super().__init__(lambda: instance_of(row, fetch([row])))
        names = (field.attname for field in _key_fields(row.model))
        self.__dict__.update(zip(names, row.key, strict=True))
        self.__dict__.update(pk=row.pk, _meta=row.model._meta, _row=row, _stored=stored)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._row.model

    def __eq__(self, other: object) -> bool:
        return Model.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.pk)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<{self._row}>"

    def __str__(self) -> str:
        try:
            return super().__str__()
        except RowDeleted:
            return str(self._row)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return LazyRow, self._stored

    def __deepcopy__(self, memo: object = None) -> "LazyRow":
        return LazyRow(*self._stored)

    __copy__ = __deepcopy__
