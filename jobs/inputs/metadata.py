"""Samples' metadata as typed cells, and the change that stores them."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Container, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from lake.errors import first_few, redact
from lake.formats.cell_types import type_column
from lake.jobs.inputs.names import check_name
from lake.store.commits import Change
from lake.store.schemas import METADATA, SAMPLES
from lake.store.snapshots import Snapshot

logger = logging.getLogger(__name__)

_MOST_DOUBTS = 5
_CELL = ["sample_id", "name"]


class Metadata:
    """Each column is typed by all the cells that are given, although only some may be news."""

    def __init__(self, cohort: str) -> None:
        self._cohort = cohort
        self._columns: dict[str, dict[str, str]] = defaultdict(dict)
        self._old_news: dict[str, set[str]] = defaultdict(set)
        self._mendable: set[str] = set()
        self._doubts: dict[str, str] = {}

    def give(
        self,
        sample_id: str,
        cells: Mapping[str, str],
        old_news: Container[str] = (),
        mendable: bool = True,
    ) -> None:
        """A cell that is `old_news` does not undo a correction that the lake has had since.

        Doubts are reported only of cells that the user could mend, which an archive's are not.
        """
        for heading, cell in cells.items():
            if heading != "subject":
                name = f"sheet_{heading}" if heading in SAMPLES.key else heading
                self._columns[name][sample_id] = redact(cell) if "://" in cell else cell
                if heading in old_news:
                    self._old_news[name].add(sample_id)
                elif mendable:
                    self._mendable.add(name)

    def changes(self, snapshot: Snapshot) -> list[Change]:
        if not self._columns:
            return []
        given = pa.concat_tables(self._typed(name) for name in self._columns)
        ours = pc.field("sample_id").isin(given["sample_id"].unique())
        ours &= pc.field("cohort") == self._cohort
        stored = snapshot.dataset(METADATA).scanner(filter=ours).to_table().drop_columns("cohort")
        both = given.join(stored, _CELL, right_suffix="_stored")

        def same(name: str) -> pc.Expression:
            new, old = pc.field(name), pc.field(f"{name}_stored")
            return pc.coalesce(new == old, new.is_null() & old.is_null())

        is_stored = pc.field("text_stored").is_valid()
        corrected = pc.field("old_news") & is_stored & ~same("text")
        rows = both.filter(~corrected & ~(same("text") & same("type") & same("value")))
        keys = rows.filter(is_stored).select(_CELL).to_pylist()
        owner = {"cohort": self._cohort}
        rows = METADATA.conform(rows.select(METADATA.schema.names[1:]), owner)
        return [Change(METADATA, [owner | key for key in keys], rows)] if len(rows) else []

    def report(self) -> None:
        if len(self._doubts) > _MOST_DOUBTS:
            logger.warning(
                "Columns %s stay text, because their numbers or dates are mixed or ambiguous.",
                first_few(list(self._doubts)),
            )
            return
        for name, doubt in self._doubts.items():
            logger.warning(
                "Column %r stays text, because %s. To give it a type, write dates as 2024-01-31 "
                "and numbers as 1234.5, and add the sheet again.",
                name,
                doubt,
            )

    def _typed(self, name: str) -> pa.Table:
        check_name("column", name)
        cells, old_news = self._columns[name], self._old_news[name]
        column = type_column(name, cells.values())
        if column.doubt and name in self._mendable:
            self._doubts[name] = column.doubt
        values = pa.array(map(column.values.get, cells.values()), pa.string())
        return pa.table(
            {
                "sample_id": list(cells),
                "name": pa.repeat(name, len(cells)),
                "text": list(cells.values()),
                "type": pc.if_else(values.is_valid(), column.type, None),
                "value": values,
                "old_news": [sample_id in old_news for sample_id in cells],
            }
        )
