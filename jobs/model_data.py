"""What a model is, and the samples that it is fitted to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lake.errors import InputError, first_few
from lake.store.connection import identifier, query
from lake.store.snapshots import Snapshot

METHODS, KINDS = ("linear", "logistic", "mixed", "permanova"), ("clade", "taxon", "cst", "sub_cst")
_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Model:
    method: str
    terms: list[str]
    """Columns of `samples`, or SQL expressions on them, as is an outcome."""
    outcome: str | None
    kind: str | None
    """In place of an outcome: each feature of this kind."""
    where: str | None


def samples_of(
    snapshot: Snapshot, model: Model, part: int = 0, parts: int = 1
) -> duckdb.DuckDBPyRelation:
    """A row a feature and complete sample: source, feature, cohort, sample_id, unit, y, t0...

    A unit is a subject. Only a mixed model keeps all of its samples.
    """
    columns = {name.lower() for name in query(snapshot, "FROM samples").columns}

    def sql(given: str) -> str:
        return identifier(given) if given.lower() in columns else f"({given}\n)"

    named = {f"t{n}": term for n, term in enumerate(model.terms)} | (
        {"y": model.outcome} if model.outcome else {}
    )
    selected = ", ".join(f"{sql(its)} AS {name}" for name, its in named.items())
    text = f"""
        WITH complete AS (
            FROM (
                SELECT cohort, sample_id, {selected}, dense_rank() OVER (
                    ORDER BY cohort, subject, if(subject IS NULL, sample_id, NULL)
                ) AS unit
                FROM samples WHERE ({model.where or "true"}\n)
            )
            WHERE {" AND ".join(f"{name} IS NOT NULL" for name in named)}
        )
    """
    order = "depth DESC NULLS LAST, sample_id" if model.kind else "sample_id"
    one_each = f"QUALIFY row_number() OVER (PARTITION BY source, unit ORDER BY {order}) = 1" * (
        model.method != "mixed"
    )
    if not model.kind:
        return query(
            snapshot,
            f"{text} FROM (SELECT '' AS source, '' AS feature, * FROM complete) {one_each}",
        )
    assert model.kind in KINDS
    value = "value" if model.method in ("linear", "permanova") else "is_prevalent(value)"
    # Nested clades would count a strain several times.
    disjoint = (
        "AND (source, feature) IN "
        "(SELECT (reference, clade) FROM stored_levels WHERE level = 'default')"
    )
    return query(
        snapshot,
        f"""{text}
        SELECT * EXCLUDE (kind, value), {value} AS y
        FROM (
            SELECT complete.*, source FROM complete JOIN measured_samples USING (cohort, sample_id)
            WHERE measure = '{model.kind.removeprefix("sub_")}' {one_each}
        )
        JOIN features USING (cohort, sample_id, source)
        WHERE kind = '{model.kind}' AND md5_number_lower(feature) % {parts} = {part}
        {disjoint * (model.method == "permanova" and model.kind == "clade")}
        """,
    )


def term_values(name: str, column: pa.ChunkedArray) -> NDArray[Any]:
    """Reals, or text whose letter case does not matter."""
    if pa.types.is_temporal(column.type):
        raise InputError(f"the term {name!r} is a date; give a number, such as year({name})")
    if pa.types.is_nested(column.type):
        raise InputError(f"the term {name!r} is several values; give --term for each")
    if (
        pa.types.is_integer(kind := column.type)
        or pa.types.is_floating(kind)
        or pa.types.is_decimal(kind)
    ):
        if not np.isfinite(reals := np.asarray(column.cast(pa.float64(), safe=False))).all():
            raise InputError(f"the term {name!r} is not finite in every sample")
        return reals
    encoded = column.cast(pa.string()).combine_chunks().dictionary_encode()
    cells, places = encoded.dictionary.to_pylist(), np.asarray(encoded.indices, np.intp)
    words = [cell for cell in cells if not cell.lstrip("-").replace(".", "", 1).isdecimal()]
    if 2 * len(words) < len(cells) and (words or len(cells) > 10):
        if words:
            raise InputError(
                f"the term {name!r} has {first_few(words)} among its numbers. Mend the sheet, or "
                "give an expression that converts them"
            )
        return np.array(cells, float)[places]
    if len(cells) > _MOST_CATEGORIES and name != "cohort":
        raise InputError(
            f"the term {name!r} has {len(cells)} categories, and {_MOST_CATEGORIES} is the most"
        )
    spelt = {cell.lower(): cell for cell in sorted(cells, reverse=True)}
    return np.array([cell if name == "cohort" else spelt[cell.lower()] for cell in cells], str)[
        places
    ]
