"""`add profiles`: read taxonomic profiles into the lake, a batch at a time."""

from __future__ import annotations

import hashlib
import itertools
import logging
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lake.errors import InputError, first_few
from lake.formats.own_amounts import own_amounts
from lake.formats.profile_matrices import Profiles, joined
from lake.formats.profile_tables import Reading
from lake.formats.profiles import Part, read_profiles
from lake.jobs.inputs.names import MAX_LENGTH, check_name
from lake.jobs.profile_batches import FROM_READS, to_tables
from lake.jobs.type_messages import ask_for_centroids
from lake.store.commits import Change, commit
from lake.store.community_schemas import PROFILE_NAMES, PROFILE_TAXA, PROFILES
from lake.store.files import DataFile, write_file
from lake.store.schemas import SAMPLES
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)

_BATCH_SAMPLES, _BATCH_VALUES = 20_000, 1_000_000


@dataclass(frozen=True)
class Request:
    cohort: str
    uris: Sequence[str]
    source: str | None
    reading: Reading
    nested: bool | None
    replace: bool


def add_profiles(store: Store, request: Request) -> None:
    check_name("cohort", request.cohort)
    if request.source == FROM_READS:
        raise InputError(f"the source {FROM_READS!r} is for profiles that a refresh makes")
    if request.reading.samples_in not in (None, "rows", "columns"):
        raise InputError(f"--samples-in is rows or columns, not {request.reading.samples_in!r}")
    parts = own_amounts(read_profiles(request.uris, request.reading), request.nested)
    first = next(parts)
    owner = {"cohort": request.cohort, "source": request.source or first.method}
    check_name("source", owner["source"])
    stored = store.snapshot().read(PROFILES, **owner)

    # Nothing is written to the lake until every file has been read to its end.
    with tempfile.TemporaryFile() as spool:
        given, listed, names = [], [], []
        for tables in _batches(itertools.chain([first], parts), request):
            given.append(tables[PROFILES.name])
            if new := _without_known(tables, stored, request):
                digests = new[PROFILES.name]["digest"].to_numpy()
                key = owner | {"batch": hashlib.sha256(digests).hexdigest()[:16]}
                listed.append(PROFILES.conform(new[PROFILES.name], key))
                names.append(PROFILE_NAMES.conform(new[PROFILE_NAMES.name], key))
                pickle.dump(PROFILE_TAXA.conform(new[PROFILE_TAXA.name], key), spool)
        profiles = pa.concat_tables(given) if given else PROFILES.schema.empty_table()
        _refuse_repeats(profiles["sample_id"], request.uris)
        store.location.create()
        spool.seek(0)
        files = [write_file(store.location, PROFILE_TAXA, [pickle.load(spool)]) for _ in listed]

    def build(snapshot: Snapshot) -> list[Change]:
        new = pa.concat_tables(listed)
        gone, kept, kept_files = _make_room(snapshot, owner, new, request)
        emptied = [key for key in gone if key["batch"] not in kept["batch"].unique().to_pylist()]
        known = snapshot.read(SAMPLES, cohort=request.cohort)["sample_id"]
        samples = new.select(SAMPLES.key).filter(~_among("sample_id", known))
        samples = samples.append_column("subject", pa.nulls(len(samples)))
        return [
            Change(PROFILES, gone, pa.concat_tables([kept, new])),
            Change(PROFILE_TAXA, gone, files=[file for file in (*files, *kept_files) if file]),
            Change(PROFILE_NAMES, emptied, pa.concat_tables(names)),
            Change(SAMPLES, rows=SAMPLES.conform(samples)),
        ]

    snapshot = commit(store, "add profiles", build) if listed else store.snapshot()
    _report(profiles, sum(map(len, listed)), owner)
    ask_for_centroids(snapshot)


def _batches(parts: Iterable[Part], request: Request) -> Iterator[dict[str, pa.Table]]:
    waiting: list[Profiles] = []
    methods: list[str] = []
    size = 0
    for uri, method, profiles in parts:
        for sample in profiles.samples:
            if not (0 < len(sample) <= MAX_LENGTH and sample.isprintable()):
                check_name(f"{uri}: sample", sample)
        for start in range(0, len(profiles.samples), _BATCH_SAMPLES):
            some = slice(start, start + _BATCH_SAMPLES)
            waiting.append(Profiles(profiles.samples[some], profiles.names, profiles.values[some]))
            methods += [method] * len(waiting[-1].samples)
            size += waiting[-1].values.nnz
            if len(methods) >= _BATCH_SAMPLES or size >= _BATCH_VALUES:
                yield to_tables(joined(waiting), methods, request.reading.rename)
                waiting, methods, size = [], [], 0
    if waiting:
        yield to_tables(joined(waiting), methods, request.reading.rename)


def _without_known(
    tables: dict[str, pa.Table], stored: pa.Table, request: Request
) -> dict[str, pa.Table] | None:
    """Leave out the profiles that the lake already has."""
    listed = tables[PROFILES.name]
    _refuse_others(listed, stored, request)
    new = listed.filter(~_among("digest", stored["digest"]))
    if len(new) == len(listed) or not len(new):
        return tables if len(new) else None
    rows = tables[PROFILE_TAXA.name]
    rows = rows.filter(pc.is_in(rows["sample_id"], new["sample_id"].combine_chunks()))
    return tables | {PROFILES.name: new, PROFILE_TAXA.name: rows}


def _among(column: str, values: pa.ChunkedArray) -> pc.Expression:
    return pc.field(column).isin(values.combine_chunks())


def _refuse_others(new: pa.Table, stored: pa.Table, request: Request) -> None:
    clashing = stored.filter(_among("sample_id", new["sample_id"]))
    changed = clashing.filter(~_among("digest", new["digest"]))
    if len(changed) and not request.replace:
        raise InputError(
            f"cohort {request.cohort!r} has other profiles of "
            f"{first_few(changed['sample_id'].to_pylist())} from the source "
            f"{changed['source'][0].as_py()!r}. Give --replace, or another --source to keep both"
        )


def _refuse_repeats(samples: pa.ChunkedArray, uris: Sequence[str]) -> None:
    counts = samples.value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist()
    if repeated or not len(samples):
        problem = f"has the sample {first_few(repeated)} twice" if repeated else "has no samples"
        raise InputError(f"{uris[0] if len(uris) == 1 else 'the input'}: {problem}")


def _make_room(
    snapshot: Snapshot, owner: dict[str, str], new: pa.Table, request: Request
) -> tuple[list[dict[str, str]], pa.Table, list[DataFile | None]]:
    """The batches that have replaced samples, and the profiles and files of their other samples."""
    stored = snapshot.read(PROFILES, **owner)
    _refuse_others(new, stored, request)  # Again, since another `add` may have got in first.
    replaced = _among("sample_id", new["sample_id"])
    batches = stored.filter(replaced)["batch"]
    kept = stored.filter(_among("batch", batches) & ~replaced)
    gone, files = [owner | {"batch": batch} for batch in batches.unique().to_pylist()], []
    for key in gone:
        if len(staying := kept.filter(pc.field("batch") == key["batch"])):
            wanted = _among("sample_id", staying["sample_id"])
            rows = snapshot.rows(PROFILE_TAXA, key).read().filter(wanted)
            files.append(write_file(snapshot.store.location, PROFILE_TAXA, [rows]))
    return gone, kept, files


def _report(profiles: pa.Table, new: int, owner: dict[str, str]) -> None:
    logger.info(
        "Read %s profile(s), of which %s are new to cohort %r from the source %r.",
        *(f"{len(profiles):,}", f"{new:,}", owner["cohort"], owner["source"]),
    )
    words = {"host": "host", "other": "other non-prokaryote", "unclassified": "unclassified"}
    shares = {
        word: np.mean(profiles[f"{kind}_fraction"].to_numpy()) for kind, word in words.items()
    }
    if aside := [f"{100 * share:.4g}% {word}" for word, share in shares.items() if share]:
        logger.info("Set aside, on average: %s. `profiles` has each sample's.", ", ".join(aside))
    if empty := profiles.filter(pc.field("n_taxa") == 0)["sample_id"].to_pylist():
        logger.warning("No reads of prokaryotes, and so no type: %s.", first_few(empty))
