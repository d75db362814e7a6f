"""A table as an Arrow dataset that describes only the files that a scan's filter leaves.

Describing every file to Arrow, as Delta does, takes minutes at 100,000 files.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from lake.store.delta_log import FileIndex
from lake.store.location import Location
from lake.store.tables import Table

_FILES_PER_BLOCK = 256
_FORMAT = ds.ParquetFileFormat(
    default_fragment_scan_options=ds.ParquetFragmentScanOptions(page_checksum_verification=True)
)


class PrunedDataset(ds.Dataset):  # type: ignore[misc]
    """DuckDB calls `scanner` with the filter that it has pushed down, and uses nothing else."""

    def __init__(self, location: Location, table: Table, index: FileIndex) -> None:
        self._location, self._table, self._index = location, table, index

    @property
    def schema(self) -> pa.Schema:
        return self._table.schema

    def scanner(self, filter: pc.Expression | None = None, **options: Any) -> ds.Scanner:
        ranges = self._index.ranges
        if filter is not None and len(ranges) > _FILES_PER_BLOCK:
            ranges = self._blocks_for(filter, ranges)
        folder = self._location.path("tables", self._table.name)
        files = self._dataset({f"{folder}/{file['path']}": file for file in ranges.to_pylist()})
        return files.scanner(filter=filter, **options)

    def _blocks_for(self, condition: pc.Expression, ranges: pa.Table) -> pa.Table:
        """Have Arrow prune runs of neighbouring files, each passed off as one file."""
        names = dict.fromkeys((*self._table.partition_by, *self._table.key))
        ranges = ranges.sort_by([(f"min.{name}", "ascending") for name in names])
        blocks = pc.divide(pa.arange(0, len(ranges)), _FILES_PER_BLOCK)
        bounds = [(f"{side}.{name}", side) for name in names for side in ("min", "max")]
        spans = ranges.append_column("block", blocks).group_by("block").aggregate(bounds)
        stand_ins = {
            f"/{span['block']}": {column: span[f"{column}_{side}"] for column, side in bounds}
            for span in spans.to_pylist()
        }
        kept = [int(block.path[1:]) for block in self._dataset(stand_ins).get_fragments(condition)]
        return ranges.filter(pc.is_in(blocks, pa.array(kept, pa.int64())))

    def _dataset(self, ranges: Mapping[str, Mapping[str, Any]]) -> ds.FileSystemDataset:
        filesystem = self._location.filesystem
        fragments = [
            _FORMAT.make_fragment(path, filesystem, self._known(its), file_size=its.get("size"))
            for path, its in ranges.items()
        ]
        return ds.FileSystemDataset(fragments, self.schema, _FORMAT, filesystem)

    def _known(self, bounds: Mapping[str, Any]) -> pc.Expression:
        """What holds for every row. It also gives the partition columns, which no file has."""
        facts = [pc.scalar(True)]
        for name in self._table.key:
            if (kind := self.schema.field(name).type) == pa.string():
                column, low, high = pc.field(name), bounds[f"min.{name}"], bounds[f"max.{name}"]
                if low == high:
                    facts.append(column == pa.scalar(low, kind))
                else:
                    facts += [column >= pa.scalar(low, kind), column <= pa.scalar(high, kind)]
        return reduce(operator.and_, facts)
