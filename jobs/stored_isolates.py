"""Isolates as stages use them: those that bear on a reference, and their stored base calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lake.jobs.engine.planner import LakeState
from lake.jobs.read_units import Files
from lake.jobs.site_columns import codes_of, sites_of
from lake.jobs.stored_references import References
from lake.kernels.base_calls import Differences
from lake.kernels.core_sites import Runs
from lake.kernels.sequences import Genome
from lake.store.files import Rows
from lake.store.schemas import ISOLATE_FILES, ISOLATES

_NO_RUNS = np.zeros(0, int), np.zeros(0, int)


@dataclass(frozen=True)
class Isolate:
    assembly: str | None
    files: Files
    outgroup_of: str | None
    """The reference that it was added to as an outgroup: this one, if it was added here."""


def isolates_of(state: LakeState, references: References) -> dict[str, dict[str, Isolate]]:
    """For each reference that builds its clades: its isolates, and those of all its group."""
    files = defaultdict(list)
    for record in state.records(ISOLATE_FILES):
        files[record["reference"], record["genome"]].append(record)
    added: dict[str, dict[str, Isolate]] = defaultdict(dict)
    for record in state.records(ISOLATES):
        name, genome = record["reference"], record["genome"]
        outgroup_of = name if record["outgroup"] else None
        added[name][genome] = Isolate(record["assembly"], files[name, genome], outgroup_of)

    found = {}
    for name, group in references.group.items():
        pool: dict[str, Isolate] = {}
        for member in group:
            for genome, isolate in added[member].items():
                # One reference's outgroup can be another's own isolate.
                if genome not in pool or pool[genome].outgroup_of:
                    pool[genome] = isolate
        pool |= added[name]
        if pool and not references.records[name]["classifier"]:
            found[name] = dict(sorted(pool.items()))
    return found


def stored_differences(
    rows: Rows, reference: Genome, genomes: Collection[str]
) -> dict[str, Differences]:
    """An isolate that equals the reference everywhere has no stored rows."""
    found = dict.fromkeys(genomes, Differences(*_NO_RUNS, np.zeros(0, np.uint8)))
    for genome, table in _by_genome(rows, genomes):
        found[genome] = Differences(*_runs(reference, table), codes_of(table["allele"]))
    return found


def stored_repeats(rows: Rows, reference: Genome, genomes: Collection[str]) -> dict[str, Runs]:
    stored = {genome: _runs(reference, table) for genome, table in _by_genome(rows, genomes)}
    return dict.fromkeys(genomes, _NO_RUNS) | stored


def _by_genome(rows: Rows, genomes: Collection[str]) -> Iterator[tuple[str, pa.Table]]:
    wanted = set(genomes)
    for file in rows.files:  # One for each isolate.
        if (genome := file.lowest["genome"]) in wanted:
            yield genome, replace(rows, files=(file,)).read()


def _runs(reference: Genome, rows: pa.Table) -> Runs:
    # Half the usual width, since a large collection has tens of millions of runs.
    return sites_of(reference, rows).astype(np.int32), rows["length"].to_numpy().copy()
