"""`add centroids` and `add synonyms`: what profiles are compared with, and under which names."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lake.errors import InputError, first_few, repeats
from lake.formats import addresses, sources, texts
from lake.formats.centroids import MAX_BYTES, Centroids, format_centroids, parse_centroids
from lake.formats.sheets import read_pairs
from lake.formats.tables import table_lines
from lake.jobs.inputs.names import check_name
from lake.kernels.taxon_matching import name_key
from lake.store.commits import Change, commit, update
from lake.store.community_schemas import CENTROID_SETS, CENTROIDS, GIVEN_SYNONYMS, TRAINING_SCORES
from lake.store.location import object_digest
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)

PUBLISHED = {
    "valencia": (
        "https://raw.githubusercontent.com/ravel-lab/VALENCIA/"
        "8559d454387479f7155333693d854961463c3b15/CST_centroids_012920.csv",
        "9d18456724e439a1e828ff2dd34dd12e51cc08729ae025aaafabe05390093e96",
    )
}
"""The address and SHA-256 of each set that can be added by its name alone."""
_SYNONYM_ROLES = {
    "name": ("name", "taxon", "original", "modernname", "from"),
    "synonym": ("synonym", "countedas", "centroidname", "to"),
}


def add_centroids(store: Store, name: str, uri: str | None, replace: bool) -> None:
    check_name("centroids", name)
    uri, lines = (uri, table_lines(uri, MAX_BYTES)) if uri else _download(name)
    centroids = parse_centroids(uri, lines)
    store_centroids(store, name, centroids, addresses.file_name(uri), replace)
    logger.info(
        "Recorded %r: %d types, of %d taxa. The next refresh classifies every profile by it.",
        *(name, *centroids.shares.shape),
    )


def store_centroids(
    store: Store,
    name: str,
    centroids: Centroids,
    origin: str,
    replace: bool,
    scores: Sequence[Mapping[str, Any]] = (),
) -> None:
    for kind, names in (("type", centroids.types), ("taxon", centroids.taxa)):
        for its in names:
            check_name(kind, its[:255] if kind == "taxon" else its)
    content, key = format_centroids(centroids), {"centroids": name}
    shares = [
        key
        | {
            "sub_cst": centroids.types[row],
            "taxon": centroids.taxa[column],
            "abundance": centroids.shares[row, column],
        }
        for row, column in zip(*centroids.shares.nonzero(), strict=True)
    ]
    record = key | {"digest": object_digest(content), "origin": origin}

    def build(snapshot: Snapshot) -> list[Change]:
        digests = [stored["digest"] for stored in snapshot.records(CENTROID_SETS, **key)]
        if digests == [record["digest"]]:
            return []
        if digests and not replace:
            raise InputError(f"the lake has other centroids named {name!r}; give --replace")
        return [
            Change(CENTROID_SETS, [key], CENTROID_SETS.from_records([record])),
            Change(CENTROIDS, [key], CENTROIDS.from_records(shares)),
            Change(
                TRAINING_SCORES, [key], TRAINING_SCORES.from_records({**key, **s} for s in scores)
            ),
        ]

    store.location.create()
    store.location.put_object(content)
    commit(store, "add centroids", build)


def add_synonyms(store: Store, uri: str) -> None:
    pairs = read_pairs(uri, _SYNONYM_ROLES, ())
    for line, name, synonym in pairs:
        check_name(f"{uri}: line {line}: taxon", name)
        check_name(f"{uri}: line {line}: synonym", synonym)
    wanted = {(name, synonym) for _, name, synonym in pairs}
    if repeated := repeats(name_key(name) for name, _ in wanted):
        raise InputError(f"{uri}: gives {first_few(repeated)} two synonyms")

    def build(snapshot: Snapshot) -> list[Change]:
        stored = snapshot.records(GIVEN_SYNONYMS)
        # A name keeps its first spelling, so that a correction takes its row.
        spellings = {name_key(record["name"]): record["name"] for record in stored}
        records = [
            {"name": spellings.get(name_key(name), name), "synonym": synonym}
            for name, synonym in sorted(wanted)
        ]
        return update(GIVEN_SYNONYMS, GIVEN_SYNONYMS.key, stored, records)

    store.location.create()
    commit(store, "add synonyms", build)
    logger.info("Recorded %d synonym(s). The next refresh applies them.", len(wanted))


def _download(name: str) -> tuple[str, Iterator[str]]:
    if name.lower() not in PUBLISHED:
        raise InputError(f"give a FILE of centroids; only {first_few([*PUBLISHED])} is published")
    address, digest = PUBLISHED[name.lower()]
    advice = "Download it elsewhere, and give it as FILE"
    try:
        content = sources.read_bytes(address, MAX_BYTES)
    except InputError as error:
        raise InputError(f"{error}. {advice}") from error
    if object_digest(content) != digest:
        raise InputError(f"{address}: is not the published file, by its SHA-256. {advice}")
    return address, texts.decode_lines(address, [content])
