"""What joining or leaving a group of references entails, and when to suggest one."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Collection, Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lake.errors import InputError
from lake.formats import addresses
from lake.jobs.inputs.isolates import Entry, moved, stored_entries
from lake.jobs.inputs.names import reference_record
from lake.kernels.sequences import Integers
from lake.kernels.sketches import identity
from lake.store.schemas import COVERAGE, ISOLATE_FILES, ISOLATE_QUALITY, ISOLATES, REFERENCE_GENOMES
from lake.store.snapshots import Snapshot
from lake.store.tables import Record

logger = logging.getLogger(__name__)

_CLOSE, _SAME_SPECIES = 0.8, 0.98
"""Identities from which references take each other's reads, and cannot be told apart by them."""


def relatives_of(snapshot: Snapshot, record: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The other references of its group."""
    group = record["reference_group"]
    members = snapshot.records(REFERENCE_GENOMES, reference_group=group) if group else []
    return {m["reference"]: m for m in members if m["reference"] != record["reference"]}


def isolates_in_group(snapshot: Snapshot, reference: str) -> list[Record]:
    """Those of a reference, and then those of its relatives."""
    members = (reference, *relatives_of(snapshot, reference_record(snapshot, reference)))
    return [row for member in members for row in snapshot.records(ISOLATES, reference=member)]


def check_joining(
    snapshot: Snapshot, name: str, relatives: Collection[str], replaced: Container[str]
) -> None:
    """All of a group's isolates are called again, and no database is built without one of them."""
    for member in (name, *relatives) if relatives else ():
        for file in snapshot.records(ISOLATE_FILES, reference=member):
            uri, genome = file["uri"], file["genome"]
            if genome in replaced or not addresses.is_local(uri):
                continue
            if not Path(uri).exists() or (file["size"] and not Path(uri).stat().st_size):
                raise InputError(
                    f"{uri}: is gone, and a new group needs the reads of isolate {genome!r} again. "
                    f"Put them back, or give {member!r} other files for it with --replace, or "
                    "`remove` it"
                )


def share_out(
    snapshot: Snapshot, leaver: str, stayers: Collection[str]
) -> tuple[list[Entry], list[Entry]]:
    """Move each isolate to the side that it was assigned to. Returns entries to add and remove."""
    members = (leaver, *stayers)
    assigned = {
        record["genome"]: member
        for member in members
        for record in snapshot.records(ISOLATE_QUALITY, reference=member)
        if record["included"] or record["represented_by"]
    }
    added, removed = [], []
    for member in members:
        for genome, entry in stored_entries(snapshot, member).items():
            home = assigned.get(genome, member)
            if (home == leaver) != (member == leaver) and not entry[0]["outgroup"]:
                added.append(moved(entry, home))
                removed.append(entry)
    return added, removed


def report_pileups_to_redo(snapshot: Snapshot, members: Collection[str]) -> None:
    if count := sum(len(snapshot.read(COVERAGE, reference=name)) for name in members):
        logger.warning(
            "The group has changed, so the next refresh needs the reads of %d stored pileup(s) "
            "again. Where they are gone, results stay as they are and are marked stale.",
            count,
        )


def report_close_references(snapshot: Snapshot, record: Mapping[str, Any]) -> None:
    def sketch_of(reference: Mapping[str, Any]) -> Integers:
        return np.frombuffer(snapshot.store.location.get_object(reference["sketch"]), "<i8")

    name, own, relatives = record["reference"], sketch_of(record), relatives_of(snapshot, record)
    for other in snapshot.records(REFERENCE_GENOMES):
        if (other_name := other["reference"]) == name:
            continue
        alike = identity(own, sketch_of(other))
        likeness = f"References {name!r} and {other_name!r} are about {alike:.0%} identical"
        if other_name in relatives and alike >= _SAME_SPECIES:
            logger.warning(
                "%s, so many reads will fit both and count for neither. For one species, use one "
                "reference. --no-group takes one out of its group.",
                likeness,
            )
        elif other_name not in relatives and alike >= _CLOSE:
            group = other["reference_group"] or record["reference_group"] or "NAME"
            loose = [r["reference"] for r in (record, other) if r["reference_group"] != group]
            commands = (f"`{shlex.join(['add', 'reference', n, '--group', group])}`" for n in loose)
            logger.warning(
                "%s, so each will count the other's reads. Unless they are of one species, "
                "group them: %s.",
                likeness,
                " and ".join(commands),
            )


def own_isolates(snapshot: Snapshot, reference: str) -> dict[str, str | None]:
    """The assembly of each isolate that is no outgroup, and that no refresh has found to be one."""
    judged = snapshot.records(ISOLATE_QUALITY, reference=reference)
    others = {row["genome"] for row in judged if row["outgroup"]}
    return {
        isolate["genome"]: isolate["assembly"]
        for isolate in isolates_in_group(snapshot, reference)
        if not isolate["outgroup"] and isolate["genome"] not in others
    }
