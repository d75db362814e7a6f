"""The dendrogram of a chosen set of genomes by the RSA distance, and how good it is."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from lake.errors import InputError, first_few
from lake.formats.distance_files import read_distances
from lake.formats.genome_sheets import RANKS
from lake.formats.sheets import plain_heading
from lake.jobs.selection import narrowed
from lake.kernels import dendrograms
from lake.kernels.domain_subsampling import SHARES, subsampling_trials
from lake.kernels.sequences import Integers, Reals
from lake.store.connection import explain, query
from lake.store.domain_schemas import FOUND_SETS, GENOMES, LIBRARY_BLOCKS
from lake.store.snapshots import Snapshot

logger = logging.getLogger(__name__)

MOST_GENOMES = 30_000
_CLADES = """
    SELECT reference, genome, label FROM levels JOIN clade_members USING (reference, clade)
    WHERE level = 'default' ORDER BY ALL
"""


@dataclass(frozen=True)
class Chosen:
    """Genomes of one library that have distances, in the order of their names."""

    snapshot: Snapshot
    library: str
    rows: list[dict[str, Any]]

    @property
    def names(self) -> list[str]:
        return [row["genome"] for row in self.rows]

    def linkage(self, places: Sequence[int] | slice = slice(None)) -> Reals:
        points = np.array([(row["mu"], row["sigma"], row["density"]) for row in self.rows])[places]
        if len(points) > MOST_GENOMES:
            raise InputError(
                f"at most {MOST_GENOMES:,} genomes are clustered; narrow them with --where"
            )
        return dendrograms.ward(points)

    def labels(self, by: str) -> dict[str, str]:
        """Of a rank, or of another column of a sheet."""
        found = {
            row["genome"]: value
            for row in self.rows
            for heading, value in row["labels"].items()
            if plain_heading(heading) == plain_heading(by)
        }
        if not found and by not in RANKS:
            known = sorted({heading for row in self.rows for heading in row["labels"]})
            raise InputError(
                f"no chosen genome has a {by!r}; they have {first_few(known, 15) or 'no labels'}"
            )
        return found


def choose(snapshot: Snapshot, library: str | None, where: str | None) -> Chosen:
    """`where` is an SQL condition on the view `genomes`."""
    library = narrowed(snapshot, "domain_sets", library=library)[1]["library"]
    genomes = f"SELECT genome, length, labels FROM genomes WHERE ({where or 'true'}\n)"
    found = query(snapshot, f"FROM domain_points JOIN ({genomes}) USING (genome)")
    try:
        rows = (
            found.filter(duckdb.ColumnExpression("library") == duckdb.ConstantExpression(library))
            .order("genome")
            .to_dicts()
        )
    except duckdb.Error as error:
        raise InputError(explain(error)) from error
    left_out: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    if len(snapshot.read(LIBRARY_BLOCKS, library=library)):
        searched = set(snapshot.read(FOUND_SETS, library=library)["genome"].to_pylist())
        for record in snapshot.records(GENOMES):
            if record["ordinal"] and record["genome"] not in searched:
                left_out["it is not searched yet"].append(record)
    for row in rows:
        left_out[row["left_out"]].append(row)
    rows = left_out.pop(None, [])
    for why, its in left_out.items():
        logger.warning(
            "Each of %s is left out, because %s.", first_few([r["genome"] for r in its]), why
        )
    if len(rows) < 2:
        raise InputError(
            f"{len(rows)} chosen genome(s) have distances; see the view `domain_points`"
        )
    if len(origins := sorted({row["origin"] for row in rows})) > 1:
        logger.warning(
            "These counts come from %s, which may not count alike.", " and ".join(origins)
        )
    return Chosen(snapshot, library, rows)


def clusters_of(chosen: Chosen, count: int) -> list[dict[str, Any]]:
    """They are numbered from 1, by their first genomes."""
    numbers: dict[int, int] = {}
    labels = dendrograms.cut(chosen.linkage(), _checked(count, len(chosen.rows))).tolist()
    return [
        {"genome": name, "cluster": numbers.setdefault(label, len(numbers) + 1)}
        for name, label in zip(chosen.names, labels, strict=True)
    ]


def other_distances(chosen: Chosen, uri: str) -> tuple[list[str], Reals]:
    """The chosen genomes that a file of distances has, in their order, and those distances."""
    names, matrix = read_distances(uri, set(chosen.names))
    if lacking := sorted(set(chosen.names) - set(names)):
        logger.warning("%s lacks %s.", uri, first_few(lacking))
    order = np.argsort(names)
    return sorted(names), matrix[np.ix_(order, order)]


def average_linkage(matrix: Reals) -> Reals:
    """Ward's would need Euclidean distances."""
    return np.asarray(hierarchy.average(squareform(matrix, checks=False)))


def evaluate(
    chosen: Chosen, by: Sequence[str], distances: str | None, clusters: int | None, min_group: int
) -> list[dict[str, Any]]:
    groupings: dict[str, Mapping[str, str]] = {name: chosen.labels(name) for name in (*RANKS, *by)}
    clades: dict[str, dict[str, str]] = defaultdict(dict)
    for reference, genome, label in query(chosen.snapshot, _CLADES).fetchall():
        clades[f"clades of {reference}"][genome] = label
    names, matrix = other_distances(chosen, distances) if distances else (chosen.names, None)
    if clusters is not None and matrix is None:
        raise InputError("--clusters is for a comparison with --distances")
    place, rows = {name: number for number, name in enumerate(chosen.names)}, []

    def cuts(kept: list[int], count: int) -> dict[str, Integers]:
        linkages = {"domains": chosen.linkage([place[names[n]] for n in kept])}
        if matrix is not None:
            linkages["distances"] = average_linkage(matrix[np.ix_(kept, kept)])
        return {method: dendrograms.cut(its, count) for method, its in linkages.items()}

    for grouping, labels in (groupings | clades).items():
        sizes = Counter(labels[name] for name in names if name in labels)
        kept = [
            n for n, name in enumerate(names) if name in labels and sizes[labels[name]] >= min_group
        ]
        groups, truth = np.unique([labels[names[n]] for n in kept], return_inverse=True)
        if 1 < len(groups) < len(kept):
            found = cuts(kept, len(groups))
            rows += [
                _agreement(grouping, method, its, "labels", truth) for method, its in found.items()
            ]
            if matrix is not None:
                rows.append(_between_methods(grouping, found))
        elif grouping in by:
            logger.warning("Under two groups of %r have %d genomes or more.", grouping, min_group)
    if clusters is not None:
        found = cuts(list(range(len(names))), _checked(clusters, len(names)))
        rows.append(_between_methods("", found))
    if not rows:
        raise InputError(
            f"no rank, column or clades give two groups of {min_group} genomes; add taxa with a "
            "sheet, or give --by, or --distances with --clusters"
        )
    return rows


def robustness(chosen: Chosen, repeats: int) -> list[dict[str, Any]]:
    if repeats < 1 or len(chosen.rows) < 3:
        raise InputError("subsampling needs three genomes, and --repeats of 1 or more")
    own = duckdb.ColumnExpression("library") == duckdb.ConstantExpression(chosen.library)
    table = (
        query(chosen.snapshot, "FROM domain_counts")
        .filter(own)
        .project("genome, domain, count")
        .to_arrow_table()
    )
    table = table.filter(pc.field("genome").isin(chosen.names))
    domains = table["domain"].unique().sort()
    where = (
        pc.index_in(table["genome"], pa.array(chosen.names)),
        pc.index_in(table["domain"], domains),
    )
    counts = sparse.csr_array((table["count"].to_numpy(), tuple(its.to_numpy() for its in where)))
    lengths, rows = np.array([row["length"] for row in chosen.rows], float), []
    for share in SHARES:
        row: dict[str, Any] = {"share": share}
        trials = subsampling_trials(counts, lengths, share, repeats)
        for name, values in zip(("genomes", "cophenetic", "common_nodes"), trials.T, strict=True):
            values = values[np.isfinite(values)]
            row[name] = float(values.mean()) if len(values) else None
            if name != "genomes":
                row[f"{name}_sd"] = float(values.std(ddof=1)) if len(values) > 1 else None
        rows.append(row)
    return rows


def _checked(clusters: int, genomes: int) -> int:
    if not 1 <= clusters <= genomes:
        raise InputError(f"--clusters must be from 1 to the {genomes} genomes, not {clusters}")
    return clusters


def _between_methods(grouping: str, cuts: Mapping[str, Integers]) -> dict[str, Any]:
    return _agreement(grouping, "domains", cuts["domains"], "distances", cuts["distances"])


def _agreement(
    grouping: str, method: str, found: Integers, against: str, truth: Integers
) -> dict[str, Any]:
    chance = dendrograms.chance_information(truth, count := int(found.max()) + 1)
    return {
        "grouping": grouping,
        "clusters_of": method,
        "against": against,
        "genomes": len(found),
        "clusters": count,
        "nmi": dendrograms.mutual_information(found, truth),
        "baseline": float(chance.mean()),
        "baseline_95": float(np.quantile(chance, 0.95)),
        "purity": dendrograms.purity(found, truth),
    }
