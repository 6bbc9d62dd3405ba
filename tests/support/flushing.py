"""Emptying the database after a transactional test, for a fraction of what Django's way costs."""

from django.db import connection
from django.db.backends.postgresql.operations import DatabaseOperations
from django.test import TransactionTestCase

from tests.support.databases import query

# The lock waits for the last statement of a process that the test has killed.
TRUNCATE_WRITTEN = """
    LOCK TABLE {tables};
    DO $$ DECLARE written text; BEGIN
        SELECT string_agg(oid::regclass::text, ', ') INTO written FROM pg_class
        WHERE oid = ANY('{{{tables}}}'::regclass[])
          AND (pg_relation_size(oid) > 0 OR reltuples >= 0);
        IF written IS NOT NULL THEN EXECUTE format('TRUNCATE %s CASCADE', written); END IF;
    END $$
"""

FILLED_BY_MIGRATE = {"auth_permission", "django_content_type"}

# This changes when a test writes to anything that the receivers of `post_migrate` restore.
FINGERPRINT = """
    SELECT count(*), sum(xmin::text::bigint) FROM (
        SELECT xmin FROM auth_permission
        UNION ALL SELECT xmin FROM django_content_type
        UNION ALL SELECT xmin FROM pg_proc WHERE proname LIKE 'djbus%'
    ) AS restored
"""


def speed_up(patch):
    """Django's flush ends with `post_migrate`. This skips that where it has nothing to restore."""
    flush_and_restore = TransactionTestCase._fixture_teardown
    tables = sorted(set(_tables()) - FILLED_BY_MIGRATE)
    intact = query(FINGERPRINT)

    def flush(case):
        nonlocal intact
        if case._databases_names() == ["default"] and query(FINGERPRINT) == intact:
            connection.ops.execute_sql_flush(_truncate_written(connection.ops, None, tables))
        else:
            flush_and_restore(case)
            intact = query(FINGERPRINT)

    patch.setattr(DatabaseOperations, "sql_flush", _truncate_written)
    patch.setattr(TransactionTestCase, "_fixture_teardown", flush)


def _tables():
    return connection.introspection.django_table_names(only_existing=True, include_views=False)


def _truncate_written(operations, style, tables, *, reset_sequences=False, allow_cascade=False):
    """
    Django's `sql_flush`, sparing the tables that have neither pages nor statistics.

    DELETE would leave both behind, and one test would then decide the plans of the next.
    """
    assert not reset_sequences
    names = ", ".join(map(operations.quote_name, tables))
    return [TRUNCATE_WRITTEN.format(tables=names)] if tables else []
