"""How a table is declared, and the validation that follows from the declaration."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

Key = Mapping[str, str]
"""Values of some of a table's key columns. It selects every row that has them."""
Record = dict[str, Any]
"""One row, by its columns' names."""


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    meaning: str
    nullable: bool = False
    encoding: Literal["DELTA_BINARY_PACKED", "PLAIN"] | None = None
    """Parquet's, in place of a dictionary: for values that move in small steps, or are mostly 0."""
    names_object: bool = False
    """Its values are the digests of inputs that the lake keeps."""


@dataclass(frozen=True)
class Table:
    name: str
    meaning: str
    columns: tuple[Column, ...]
    key: tuple[str, ...]
    partition_by: tuple[str, ...] = ()
    bulk: bool = False
    """A worker writes each unit's rows to a file of their own, which is never rewritten.

    Rows of other tables go to the driver, which writes many units' rows to one sorted file.
    """
    mergeable: bool = False
    """`compact` may join the files of this bulk table, whose units can be very small."""

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(pa.field(c.name, c.type, c.nullable) for c in self.columns)

    @cached_property
    def file_schema(self) -> pa.Schema:
        """The columns inside a Parquet file. Delta keeps partition values in its log."""
        return pa.schema(field for field in self.schema if field.name not in self.partition_by)

    def project(self, names: Iterable[str]) -> pa.Schema:
        return pa.schema(self.schema.field(name) for name in names)

    def key_of(self, record: Mapping[str, Any]) -> dict[str, Any]:
        return {name: record[name] for name in self.key}

    def from_records(self, records: Iterable[Mapping[str, Any]]) -> pa.Table:
        return self.conform(pa.Table.from_pylist(list(records), schema=self.schema))

    def conform(self, rows: pa.Table, key: Key | None = None) -> pa.Table:
        """Return `rows` in the declared order and types, with `key` as constant columns.

        Missing or undeclared columns, nulls where none is allowed and lossy casts are errors.
        A bulk table's text may stay dictionary-encoded, which Parquet writes several times faster.
        """
        zeros = pa.array(np.zeros(len(rows), np.int8))
        for name, value in (key or {}).items():
            rows = rows.append_column(name, pa.DictionaryArray.from_arrays(zeros, [value]))
        if odd := set(rows.column_names) ^ set(self.schema.names):
            raise ValueError(f"rows for {self.name} differ from its schema in {sorted(odd)}")
        fields = [
            field.with_type(kind)
            if self.bulk and pa.types.is_dictionary(kind := rows[field.name].type)
            else field
            for field in self.schema
        ]
        return rows.select(self.schema.names).cast(pa.schema(fields))

    def check_key(self, rows: pa.Table) -> None:
        if len(rows.group_by(self.key).aggregate([])) != len(rows):
            raise ValueError(f"rows for {self.name} repeat the key {self.key}")
