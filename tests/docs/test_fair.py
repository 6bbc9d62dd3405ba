"""The examples of the page on fair share run."""

import sys
import types

from djbus import testing
from djbus.models import Activity, FinishedJob
from djbus.tasks import registry
from tests.docs.pages import DOCS, blocks


def test_tasks_get_their_keys_and_the_operator_leaves_them_free(db, monkeypatch):
    page = types.ModuleType("examples_of_fair_share")
    monkeypatch.setitem(sys.modules, page.__name__, page)
    exec("\n".join(blocks(DOCS / "fair.md")), vars(page))
    try:
        page.import_row.enqueue("zeta", 1)
        page.export_row.enqueue("acme", 1)
        testing.drain()
    finally:
        registry.forget(page.import_row)
        registry.forget(page.export_row)

    limits = FinishedJob.objects.values_list("limits", flat=True)
    assert {one["fair"]: one["weight"] for one in limits} == {"fair:zeta": 1, "fair:acme": 4}
    assert Activity.objects.count() == 4
