"""Indexes that a past backlog has left large."""

from collections.abc import Iterator

from djbus.conf.language import gettext as _
from djbus.insight.base.wording import Name, say
from djbus.insight.database import indexes
from djbus.insight.doctor.findings import Finding, looking


def examine() -> Iterator[Finding]:
    with looking() as snapshot:
        found = indexes.bloated(snapshot, indexes.read(snapshot))
    remedy = say(_("Run %(command)s. Workers go on."), command=Name("manage.py bus reindex"))
    for bloat in found:
        yield Finding("warning", "bloated_index", bloat.sentence(), remedy)
    if not found:
        yield Finding("ok", "bloat", say(_("No index is bloated.")))
