"""The verbs for samples' metadata, models of them, and other programs' access."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from lake.jobs.api.handle import File, Handle, listed, uris_of


class Associations(Handle):
    def add_metadata(
        self, cohort: str, sheet: File, *, id: str | None = None, subject: str | None = None
    ) -> None:
        """Add or correct a cohort's metadata. `id` and `subject` name columns of the sheet."""
        from lake.jobs.inputs.sample_metadata import add_metadata

        add_metadata(self._store, cohort, uris_of(sheet)[0], id, subject)

    def add_model(
        self,
        name: str,
        method: str,
        terms: str | Iterable[str],
        *,
        outcome: str | None = None,
        kind: str | None = None,
        where: str | None = None,
        replace: bool = False,
    ) -> None:
        """Have each refresh fit a `linear`, `logistic`, `mixed` or `permanova` model.

        It is of an `outcome`, or of the features of a `kind`. `terms`, `outcome` and `where` are
        columns of `samples`, or SQL on them.
        """
        from lake.jobs.inputs.models import add_model
        from lake.jobs.model_data import Model

        add_model(
            self._snapshot(),
            name,
            Model(method.lower(), listed(terms), outcome, kind, where),
            replace,
        )

    def export_duckdb(self, file: File, views: str | Iterable[str] = ()) -> list[str]:
        """Write `views`, or else the results, as a DuckDB file's tables. Returns their names."""
        from lake.jobs.outputs.database import export_database

        return export_database(self._snapshot(), Path(file), listed(views))
