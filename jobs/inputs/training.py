"""`train`: make centroids from a cohort's profiles. They do not follow later changes to it."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from lake.errors import InputError, first_few, repeats
from lake.formats.cell_types import composed, is_missing
from lake.formats.centroids import MOST_TYPES, Centroids
from lake.formats.profile_matrices import Profiles, joined
from lake.formats.sheets import plain_heading, read_pairs, read_sheet
from lake.formats.table_layouts import SAMPLE_HEADINGS
from lake.jobs.inputs.centroids import store_centroids
from lake.jobs.inputs.names import check_name
from lake.jobs.profile_batches import read_matrix
from lake.jobs.selection import narrowed
from lake.kernels.community_clusters import averages, cluster
from lake.kernels.taxon_matching import column_name
from lake.store.community_schemas import PROFILE_TAXA
from lake.store.schemas import METADATA
from lake.store.snapshots import Snapshot

logger = logging.getLogger(__name__)

MOST_CLUSTERED = 20_000
_LABELS = ("subcst", "label", "type", "cluster", "cst", "group")


@dataclass(frozen=True)
class Request:
    name: str
    cohort: str | None
    source: str | None
    clusters: int | None
    split: Mapping[str, int | None]
    labels: str | None
    by: str | None
    replace: bool


def train(snapshot: Snapshot, request: Request) -> list[dict[str, Any]]:
    """Returns each type's size and largest taxa."""
    check_name("centroids", request.name)
    labelled = request.labels or request.by
    if labelled and request.clusters:
        raise InputError("give labels or --clusters, not both")
    rows, owner = narrowed(snapshot, "profiles", cohort=request.cohort, source=request.source)
    batches = (
        rows.filter("n_taxa > 0").aggregate("batch, renamed, count(*)").order("ALL").fetchall()
    )
    if not batches:
        raise InputError(f"cohort {owner['cohort']!r} has no profile with any prokaryotes")
    if not labelled:
        _check_size(sum(size for *_, size in batches), request.clusters)
    profiles = joined([_read(snapshot, owner | {"batch": b}, renamed) for b, renamed, _ in batches])
    # Ties in the clustering must not fall by the order in which files were added.
    order = sorted(range(len(profiles.samples)), key=profiles.samples.__getitem__)
    scores: list[dict[str, Any]] = []
    if labelled:
        given = _labels(snapshot, owner["cohort"], request, profiles.samples)
        order = [row for row in order if profiles.samples[row] in given]
        values, labels = (
            profiles.values[order],
            np.array([given[profiles.samples[n]] for n in order], object),
        )
    else:
        values = profiles.values[order]
        labels = _clusters(values, request.clusters, "", scores)
    for parent, count in request.split.items():
        if not (members := np.flatnonzero(labels == parent)).size:
            raise InputError(
                f"no type is named {parent!r}; there are {first_few(_in_order(labels), 20)}"
            )
        _check_size(len(members), count)
        labels[members] = _clusters(values[members], count, parent, scores)

    types = _in_order(labels)
    if not 2 <= len(types) <= MOST_TYPES:
        raise InputError(
            f"there would be {len(types)} type(s), and there must be 2 to {MOST_TYPES}"
        )
    numbers = np.array(list(map({name: n for n, name in enumerate(types)}.get, labels)))
    shares = averages(values, numbers)
    used = np.flatnonzero(shares.any(axis=0))
    used = used[np.argsort(-shares[:, used].max(axis=0), kind="stable")]
    centroids = Centroids(types, [profiles.names[column] for column in used], shares[:, used])
    how = "labels" if labelled else "clusters"
    origin = f"{how} of {len(labels)} profiles of {owner['cohort']} ({owner['source']})"
    store_centroids(snapshot.store, request.name, centroids, origin, request.replace, scores)
    logger.info("Recorded %r. The next refresh classifies every profile by it.", request.name)
    return [
        {
            "type": name,
            "samples": int(size),
            "largest taxa": ", ".join(
                f"{centroids.taxa[n]} {row[n]:.0%}" for n in np.argsort(-row)[:3] if row[n] >= 0.005
            ),
        }
        for name, size, row in zip(types, np.bincount(numbers), centroids.shares, strict=True)
    ]


def _check_size(samples: int, clusters: int | None) -> None:
    if samples > MOST_CLUSTERED:
        raise InputError(
            f"at most {MOST_CLUSTERED:,} profiles can be clustered, and these are {samples:,}. Add "
            "a random part of them as a cohort of its own"
        )
    if not 2 <= (2 if clusters is None else clusters) <= samples:
        raise InputError(
            f"{samples} profile(s) cannot make {2 if clusters is None else clusters} clusters"
        )


def _read(snapshot: Snapshot, key: dict[str, str], renamed: bool) -> Profiles:
    samples, taxa, values = read_matrix(snapshot.rows(PROFILE_TAXA, key))
    names = [column_name(rank, name) if renamed else name for rank, name in taxa]
    return Profiles(samples.to_pylist(), names, values)


def _clusters(
    values: sparse.csr_array, count: int | None, parent: str, scores: list[dict[str, Any]]
) -> np.ndarray[Any, Any]:
    labels, found = cluster(values, count)
    if (made := labels.max() + 1) < (count or 2):
        raise InputError(f"the profiles are too alike for {count or 2} clusters; they make {made}")
    scores += [
        {"within": parent, "clusters": size, "davies_bouldin": score, "chosen": bool(size == made)}
        for size, score in found.items()
    ]
    return np.array([f"{parent}.{n + 1}" if parent else str(n + 1) for n in labels], object)


def _in_order(labels: np.ndarray[Any, Any]) -> list[str]:
    """Numbers in names sort as numbers."""
    return sorted(
        set(labels),
        key=lambda name: [part.zfill(9) if part.isdigit() else part for part in name.split(".")],
    )


def _labels(
    snapshot: Snapshot, cohort: str, request: Request, samples: list[str]
) -> dict[str, str]:
    roles = {"sample": SAMPLE_HEADINGS, "label": _LABELS}
    if request.labels and request.by:
        rows = read_sheet(
            request.labels, roles | {"label": [plain_heading(request.by)]}, [["sample"], ["label"]]
        )
        pairs = {(row.fields["sample"], row.fields["label"]) for row in rows}
    elif request.labels:
        pairs = {
            (sample, label) for _, sample, label in read_pairs(request.labels, roles, set(samples))
        }
    else:
        records = snapshot.records(METADATA, cohort=cohort, name=str(request.by).lower())
        if not records:
            raise InputError(f"cohort {cohort!r} has no metadata column {request.by!r}")
        pairs = {(record["sample_id"], record["text"]) for record in records}
    where = request.labels or f"the metadata column {request.by!r}"
    pairs = {(sample, composed(label)) for sample, label in pairs if not is_missing(label)}
    if repeated := repeats(sample for sample, _ in pairs):
        raise InputError(f"{where}: gives {first_few(sorted(repeated))} two labels")
    labels = dict(pairs)
    if len(left_out := [sample for sample in samples if sample not in labels]) == len(samples):
        raise InputError(
            f"{where}: labels none of the cohort's samples, such as {first_few(samples, 3)}"
        )
    if left_out:
        logger.warning("Left out for want of a label: %s.", first_few(left_out))
    return labels
