from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from djbus import conf

M = TypeVar("M", bound=models.Model)


if TYPE_CHECKING:
    _TextField = models.TextField[Any, Any]
    _BigIntegerField = models.BigIntegerField[Any, Any]
else:
    _TextField = models.TextField
    _BigIntegerField = models.BigIntegerField


class NameField(_TextField):
    """Text that sorts by code point, so Python and an index agree on what lies between names."""

    def db_type(self, connection: BaseDatabaseWrapper) -> str | None:
        # Django gives a key spelt "text" a second index, for LIKE. In "C" the first serves that.
        return "TEXT" if connection.vendor == "postgresql" else super().db_type(connection)

    def db_parameters(self, connection: BaseDatabaseWrapper) -> dict[str, Any]:
        collation = "C" if connection.vendor == "postgresql" else None
        return {**super().db_parameters(connection), "collation": collation}


class LastingIdField(_BigIntegerField):
    """The column of a `BigAutoField`, for ids that are still in use after their rows have left.

    `loaddata` and `sqlsequencereset` set the sequence of every `AutoField` back to the highest id
    in its table. They pass over this field, since it is not one.
    """

    db_returning = True

    def db_type(self, connection: BaseDatabaseWrapper) -> str | None:
        return models.BigAutoField().db_type(connection)

    def db_type_suffix(self, connection: BaseDatabaseWrapper) -> str | None:
        return models.BigAutoField().db_type_suffix(connection)

    def contribute_to_class(
        self, cls: type[models.Model], name: str, private_only: bool = False
    ) -> None:
        super().contribute_to_class(cls, name, private_only)
        cls._meta.auto_field = self  # type: ignore[assignment]


class BusManager(models.Manager[M]):
    """Reads from djbus's own alias, whatever the project's routers say."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().using(self._db or conf.current().database)


class BusModel(models.Model):
    objects: ClassVar[BusManager[Self]] = BusManager()

    class Meta:
        abstract = True
        default_permissions = ()


def index(name: str, *fields: str, where: models.Q | None = None) -> models.Index:
    return models.Index(name=name, fields=fields, condition=where)
