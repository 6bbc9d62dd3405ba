"""The indexes of djbus's tables: which are bloated, and which a build left unfinished."""

import math
import re
from dataclasses import dataclass

from djbus.insight.base.snapshot import Snapshot

# An index is bloated at this many times the size it needs, with this many bytes to gain.
BLOAT_FACTOR = 4
BLOAT_FLOOR = 10 * 2**20
# A b-tree entry has a pointer and a header, and then a key padded to eight bytes.
_OVERHEAD, _WORD, _FILL = 12, 8, 0.9
# The names that REINDEX CONCURRENTLY gives to the copy and then to the original.
_LEFTOVER = re.compile(r"_cc(new|old)\d*$")
_INDEXES = """
    SELECT c.relname, format('%%s.%%I', c.relnamespace::regnamespace, c.relname),
        t.oid::regclass::text, pg_get_userbyid(t.relowner), pg_has_role(t.relowner, 'USAGE'),
        coalesce(pg_relation_size(c.oid), 0), i.indisvalid, i.indisunique,
        t.oid IN (
            SELECT l.relation FROM pg_locks l JOIN pg_stat_progress_create_index p USING (pid)
            WHERE p.datname = current_database() AND l.relation IS NOT NULL
        ),
        m.amname, c.reltuples, coalesce(pg_get_expr(i.indpred, t.oid), 'true'),
        ARRAY(SELECT pg_get_indexdef(c.oid, n, true) FROM generate_series(1, i.indnatts) n)
    FROM pg_class t JOIN pg_index i ON i.indrelid = t.oid JOIN pg_class c ON c.oid = i.indexrelid
    JOIN pg_am m ON m.oid = c.relam
    WHERE t.relname LIKE 'djbus\\_%%'
        AND t.relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'djbus_job'::regclass)
    ORDER BY c.relname
"""


@dataclass(frozen=True)
class Index:
    name: str
    # The name quoted, and qualified with its schema.
    sql_name: str
    table: str
    owner: str
    is_mine: bool
    size: int
    is_valid: bool
    is_unique: bool
    # Whether any index of the same table is being built.
    is_busy: bool
    method: str
    # The number of entries at the last vacuum or analyze.
    entries: float
    condition: str
    columns: list[str]

    @property
    def is_leftover(self) -> bool:
        return not self.is_valid and bool(_LEFTOVER.search(self.name))


def read(snapshot: Snapshot) -> list[Index]:
    return [Index(*row) for row in snapshot.rows(_INDEXES)]


def bloated(snapshot: Snapshot, indexes: list[Index]) -> list[tuple[Index, int]]:
    """List the bloated b-tree indexes, the largest first, each with the bytes that it needs."""
    found = []
    for index in indexes:
        if index.is_valid and index.method == "btree" and index.size >= BLOAT_FLOOR:
            needed = _needed(snapshot, index)
            if needed * BLOAT_FACTOR <= index.size and index.size - needed >= BLOAT_FLOOR:
                found.append((index, needed))
    return sorted(found, key=lambda pair: -pair[0].size)


def _needed(snapshot: Snapshot, index: Index) -> int:
    """Estimate the bytes that the index needs, by reading only enough rows to rule out bloat.

    Statistics will not do: those taken from an empty table say nothing of a later backlog.
    """
    enough = math.ceil(index.size / BLOAT_FACTOR * _FILL / (_OVERHEAD + _WORD))
    # Other tables grow steadily, so statistics can show that their index is simply large.
    if index.entries >= enough and index.table != "djbus_job":
        return index.size
    key = " + ".join(f"coalesce(pg_column_size({column}), 0)" for column in index.columns)
    sql = f"""
        SELECT coalesce(sum({_OVERHEAD} + greatest((key + {_WORD - 1}) / {_WORD}, 1) * {_WORD}), 0)
        FROM (SELECT {key} AS key FROM {index.table} WHERE {index.condition} LIMIT {enough}) entries
    """
    with snapshot.planner_free():
        [(octets,)] = snapshot.rows(sql.replace("%", "%%"))
    return max(math.ceil(octets / _FILL), 2**13)
