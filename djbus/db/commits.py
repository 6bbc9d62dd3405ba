"""Telling a transaction that failed from one whose `on_commit` hook raised."""

from django.db.backends.base.base import BaseDatabaseWrapper


class CommitFlag:
    is_committed = False

    def watch(self, connection: BaseDatabaseWrapper) -> None:
        """Call this first in the atomic block, as a hook that raises stops those after it."""
        connection.on_commit(self._note_commit)

    def _note_commit(self) -> None:
        self.is_committed = True
