"""Community types in the files that VALENCIA reads and writes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from lake.errors import InputError
from lake.formats.centroids import Centroids, read_stored
from lake.formats.profile_matrices import summing
from lake.formats.sheets import inert
from lake.jobs.engine.planner import LakeState, plan_stage
from lake.jobs.outputs.files import write_csv
from lake.jobs.profile_batches import read_matrix
from lake.jobs.selection import narrowed
from lake.jobs.stages.community_types import TYPE
from lake.jobs.type_messages import NO_CENTROIDS
from lake.store.community_schemas import CENTROID_SETS, COMMUNITY_TYPES, PROFILE_TAXA, TAXON_MATCHES
from lake.store.snapshots import Snapshot


def export_centroids(snapshot: Snapshot, name: str | None, target: Path) -> None:
    _, centroids = chosen_centroids(snapshot, name)
    rows = zip(map(inert, centroids.types), centroids.shares.tolist(), strict=True)
    write_csv(target, [["sub_CST", *map(inert, centroids.taxa)], *([t, *row] for t, row in rows)])


def export_types(
    snapshot: Snapshot, target: Path, name: str | None, cohort: str | None, source: str | None
) -> None:
    """Valencia.py's layout: the counts as they were compared, the similarities, and the type."""
    name, centroids = chosen_centroids(snapshot, name)
    profiles, owner = narrowed(snapshot, "profiles", cohort=cohort, source=source)
    wanted = (owner | {"centroids": name}).items()
    if any(job.unit.key.items() >= wanted for job in plan_stage(TYPE, LakeState(snapshot)).jobs):
        raise InputError("the types are not up to date; run `refresh`")
    matches = snapshot.read(TAXON_MATCHES, centroids=name, **owner)
    sums = matches.group_by("counted_as").aggregate([("total", "sum")])
    labels = sums.sort_by([("total_sum", "descending"), ("counted_as", "ascending")])["counted_as"]
    places = {label: place for place, label in enumerate(labels.to_pylist())}
    batches = (
        profiles.aggregate(
            "batch, list(sample_id ORDER BY sample_id) FILTER (n_taxa = 0), min(sample_id)"
        )
        .order("3")
        .fetchall()
    )

    def lines() -> Iterator[Sequence[object]]:
        similarities = [f"{its}_sim" for its in centroids.types]
        yield list(
            map(inert, ["sampleID", "read_count", *places, *similarities, "subCST", "score", "CST"])
        )
        for batch, empty, _ in batches:
            key = owner | {"batch": batch}
            samples, taxa, amounts = read_matrix(snapshot.rows(PROFILE_TAXA, key), "amount")
            key |= {"centroids": name}
            label_of = {
                (r["rank"], r["taxon"]): r["counted_as"]
                for r in snapshot.records(TAXON_MATCHES, **key)
            }
            counts = amounts @ summing([places[label_of[taxon]] for taxon in taxa], len(places))
            calls = {
                record["sample_id"]: record for record in snapshot.records(COMMUNITY_TYPES, **key)
            }
            for row, sample in enumerate(samples.to_pylist()):
                its, call = slice(*counts.indptr[row : row + 2]), calls[sample]
                cells: list[float] = [0] * len(places)
                for place, amount in zip(
                    counts.indices[its], counts.data[its].tolist(), strict=True
                ):
                    cells[place] = int(amount) if amount.is_integer() else amount
                theta, kinds = (
                    dict(call["similarities"]),
                    [inert(call[n] or "") for n in ("sub_cst", "cst")],
                )
                scores = [theta.get(its, "") for its in centroids.types]
                yield [
                    inert(sample),
                    sum(cells),
                    *cells,
                    *scores,
                    kinds[0],
                    call["score"],
                    kinds[1],
                ]
            for sample in empty or ():
                yield [inert(sample), *[0] * (1 + len(places)), *[""] * (len(similarities) + 3)]

    write_csv(target, lines())


def chosen_centroids(snapshot: Snapshot, name: str | None) -> tuple[str, Centroids]:
    if not len(snapshot.read(CENTROID_SETS)):
        raise InputError(NO_CENTROIDS)
    rows, chosen = narrowed(snapshot, "centroid_sets", centroids=name)
    ((digest,),) = rows.project("digest").fetchall()
    return chosen["centroids"], read_stored(snapshot.store.location.get_object(digest))
