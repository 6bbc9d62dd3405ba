"""Keeping every sequence ahead of the ids that were issued, wherever the tables are moved."""

import logging
from typing import Any

from django.db.models import Model
from django.db.models.signals import post_save

from djbus import conf
from djbus.db import Call, Link
from djbus.db.caller import Caller

logger = logging.getLogger("djbus")

KEEP_EVERY = 5.0


def keep(link: Link) -> None:
    """Move on any sequence that is behind, and record how far they have come."""
    [behind] = link.run(Call("keep_sequences"))
    for (table,) in behind:
        logger.warning("The sequence of %s was behind the ids in use, and was moved on.", table)


def follow_fixtures() -> None:
    """Have `loaddata` move the sequences of jobs and events past the rows that it loads."""
    for model in ("Job", "FinishedJob", "DeadJob", "Batch", "PublishedEvent", "IdMark"):
        post_save.connect(_on_save, sender=f"djbus.{model}")


def _on_save(instance: Model, raw: bool, using: str, **kwargs: Any) -> None:
    if raw and using == conf.current().database:
        tables = {"idmark": instance.pk, "publishedevent": "djbus_publishedevent"}
        table = tables.get(str(instance._meta.model_name), "djbus_job")
        Caller().run(Call("restore_sequence", [table]))
