"""A column that a later release adds, under any name, must not change what a query means."""

import re

from django.apps import apps
from django.db import connection

from djbus.db import routines
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.doctor import waiting
from djbus.insight.jobs import filters
from djbus.insight.queues import counts
from djbus.insight.statistics import totals
from djbus.insight.workflows import graphs
from tests.dashboard import routes, rows
from tests.dashboard.conftest import ana, no_own_subscribers  # noqa: F401
from tests.support.databases import query

# No djbus column has the type point, so it marks the added ones.
ADDED_COLUMNS_IN_USE = """
    SELECT d.refobjid::regclass::text, a.attname FROM pg_depend d
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
    WHERE d.classid = 'pg_rewrite'::regclass AND a.atttypid = 'point'::regtype
"""


def read_everything(operator):
    job = rows.everything()["dead"]
    for name in routes.PAGES:
        operator.refresh(routes.page_url(name, job))
    dependant = rows.job("blocked", waits_on=f"after:{job}")
    query("INSERT INTO djbus_dependency (job_id, rank, needs) VALUES (%s, 0, %s)", [dependant, job])
    list(waiting.queues())
    with reading() as snapshot:
        filters.read(snapshot, {"since": "1h", "label": "shop=7", "queue": "mail"})
        graphs.read(snapshot, graphs.Node(job, "dead", ""))
        counts.read(snapshot)
        totals.read(snapshot)


def test_no_query_picks_up_a_column_named_like_any_of_its_words(ana, monkeypatch):  # noqa: F811
    statements, run = {}, Snapshot.rows

    def record(snapshot, sql, arguments=()):
        if "djbus_" in sql:
            statements[sql] = connection.ops.compose_sql(routines.bind(sql), arguments)
        return run(snapshot, sql, arguments)

    monkeypatch.setattr(Snapshot, "rows", record)
    read_everything(ana)
    assert len(statements) > 35

    with connection.cursor() as cursor:
        for model in apps.get_app_config("djbus").get_models():
            table = model._meta.db_table
            text = " ".join(sql for sql in statements if re.search(rf"\b{table}\b", sql))
            words = {"later", *re.findall(r"\b[a-z_]+\b", text)} - {"xmin", "xmax"}
            additions = ", ".join(f'ADD IF NOT EXISTS "{word}" point' for word in words)
            cursor.execute(f"ALTER TABLE IF EXISTS {table} {additions}")
        # PostgreSQL records which columns each view uses.
        for number, sql in enumerate(statements.values()):
            cursor.execute(f"CREATE TEMPORARY VIEW view_{number} AS SELECT FROM ({sql}) answer")

    assert query(ADDED_COLUMNS_IN_USE) == []
