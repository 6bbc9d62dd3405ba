"""How a migration adds an index to a table that workers are using."""

from typing import Any

from django.db import NotSupportedError, migrations

_IS_VALID = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(%s)"


class AddIndexConcurrently(migrations.AddIndex):
    """`AddIndex` that blocks no write, in a migration with `atomic = False`.

    Unlike Django's operation of this name, it can be run again after an interruption, and it
    builds a plain index on other databases, where djbus's tables are made too.
    """

    atomic = False

    def describe(self) -> str:
        return f"{super().describe()}, concurrently"

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        if editor.connection.vendor != "postgresql":
            super().database_forwards(app_label, editor, before, after)
        elif model := self._model(app_label, editor, after):
            is_valid = None if editor.collect_sql else self._is_valid(editor)
            if is_valid is False:
                editor.remove_index(model, self.index, concurrently=True)
            if not is_valid:
                editor.add_index(model, self.index, concurrently=True)

    def database_backwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        if editor.connection.vendor != "postgresql":
            super().database_backwards(app_label, editor, before, after)
        elif model := self._model(app_label, editor, before):
            editor.remove_index(model, self.index, concurrently=True)

    def _model(self, app_label: str, editor: Any, state: Any) -> Any:
        if editor.atomic_migration or editor.connection.in_atomic_block:
            raise NotSupportedError(
                f"The index {self.index.name} cannot be built concurrently in a transaction. "
                "Set `atomic = False` on its migration."
            )
        model = state.apps.get_model(app_label, self.model_name)
        return model if self.allow_migrate_model(editor.connection.alias, model) else None

    def _is_valid(self, editor: Any) -> bool | None:
        """None if there is no such index."""
        with editor.connection.cursor() as cursor:
            cursor.execute(_IS_VALID, [editor.quote_name(self.index.name)])
            found = cursor.fetchone()
        return found[0] if found else None
