"""Stage `type`: the community types of one batch of profiles, by one set of centroids."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from lake.formats.centroids import Centroids, read_stored
from lake.formats.profile_matrices import summing
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.profile_batches import read_matrix
from lake.jobs.settings import Settings
from lake.kernels.community_types import TypeRules, broad_type, classify, largest_taxa, shannon_bits
from lake.kernels.taxon_matching import Match, Matcher, Synonym
from lake.store.community_schemas import CENTROID_SETS, COMMUNITY_TYPES, PROFILE_TAXA, TAXON_MATCHES
from lake.store.connection import query
from lake.store.location import Location, object_digest
from lake.store.schemas import SETTINGS

_BATCHES = """
    SELECT cohort, source, batch, renamed, bit_xor(digest)
    FROM profiles WHERE n_taxa > 0 GROUP BY ALL
"""
_UNMATCHED_SHOWN = 3


def plan(state: LakeState) -> Iterator[Unit]:
    if not (sets := state.snapshot.records(CENTROID_SETS)):
        return
    rules = Settings(state.records(SETTINGS)).rules(TypeRules)
    listed = query(
        state.snapshot, "SELECT name, synonym, always FROM synonyms ORDER BY always, name"
    )
    synonyms = json.dumps(listed.fetchall())
    digest = object_digest(synonyms.encode())
    for cohort, source, batch, renamed, profiles in query(state.snapshot, _BATCHES).fetchall():
        key = {"cohort": cohort, "source": source, "batch": batch}
        for its in sets:
            yield Unit(
                key | {"centroids": its["centroids"]},
                {"profiles": profiles, "centroids": its["digest"], "synonyms": renamed and digest},
                settings=(rules,),
                needs={PROFILE_TAXA.name: key},
                hints={"synonyms": synonyms},
            )


def run(task: Task) -> Output:
    inputs = task.unit.inputs
    centroids = load_centroids(task.location, inputs["centroids"])
    samples, taxa, abundances = read_matrix(task.rows[PROFILE_TAXA.name])
    if inputs["synonyms"]:
        matcher = _matcher(task.location, inputs["centroids"], task.unit.hints["synonyms"])
        matches = [matcher.match(*taxon) for taxon in taxa]
    else:
        columns = set(centroids.taxa)
        matches = [Match(name, "same" if name in columns else "none") for _, name in taxa]
    # A taxon that the centroids lack still makes a sample less like them.
    labels = list(dict.fromkeys([*centroids.taxa, *sorted(match.label for match in matches)]))
    places, known = {label: place for place, label in enumerate(labels)}, len(centroids.taxa)
    counted = abundances @ summing([places[match.label] for match in matches], len(labels))
    found = classify(counted, np.pad(centroids.shares, ((0, 0), (0, len(labels) - known))))

    untyped = (found.score < task.rules(TypeRules).min_score) | (found.score == 0)
    best, count = pa.array(found.best, mask=untyped), len(centroids.types)
    names = pa.array(centroids.types)
    starts, largest = largest_taxa(counted[:, known:], _UNMATCHED_SHOWN)
    unmatched = pa.array(labels).take(known + largest)
    unresolved = [match.unresolved for match in matches]
    types = {
        "sample_id": samples,
        "digest": pa.repeat(inputs["centroids"], len(samples)),
        "cst": pa.array(map(broad_type, centroids.types)).take(best),
        "sub_cst": names.take(best),
        "score": found.score,
        "margin": found.margin,
        "similarities": pa.MapArray.from_arrays(
            np.arange(len(samples) + 1) * count,
            names.take(np.tile(np.arange(count), len(samples))),
            found.similarities.ravel(),
        ),
        "shannon": shannon_bits(counted),
        "matched_fraction": (1 - counted[:, known:].sum(axis=1)).clip(0).round(12),
        "unresolved_fraction": abundances @ np.array(unresolved, float),
        "largest_unmatched": pa.ListArray.from_arrays(starts, unmatched),
    }
    mapping = {
        "rank": [rank for rank, _ in taxa],
        "taxon": [name for _, name in taxa],
        "counted_as": [match.label for match in matches],
        "rule": [match.rule for match in matches],
        "unresolved": unresolved,
        "total": abundances.sum(axis=0),
    }
    return {COMMUNITY_TYPES.name: [pa.table(types)], TAXON_MATCHES.name: [pa.table(mapping)]}


@lru_cache(maxsize=8)
def load_centroids(location: Location, digest: str) -> Centroids:
    return read_stored(location.get_object(digest))


@lru_cache(maxsize=8)
def _matcher(location: Location, digest: str, synonyms: str) -> Matcher:
    centroids = load_centroids(location, digest)
    columns = dict(zip(centroids.taxa, centroids.shares.max(axis=0).tolist(), strict=True))
    return Matcher(columns, (Synonym(*row) for row in json.loads(synonyms)))


TYPE = Stage(
    "type",
    version=1,
    key=("cohort", "source", "batch", "centroids"),
    tables=(COMMUNITY_TYPES, TAXON_MATCHES),
    plan=plan,
    run=run,
    batch_size=8,
)
