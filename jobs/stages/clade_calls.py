"""Stage `call`: one sample's clade calls, from its stored pileup. It never touches reads."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.stages.barcodes import BARCODE
from lake.jobs.stages.pileups import PILEUP, base_counts
from lake.jobs.stored_genomes import codes_of, fasta_digests, load_genome, sites_of
from lake.kernels.clade_calls import Barcodes, CallRules, call_sample
from lake.kernels.sequences import Genome, Integers
from lake.store.files import Rows
from lake.store.schemas import BARCODES, CLADE_CALLS, COVERAGE, PILEUPS

RULES = CallRules()
_COUNT_COLUMNS = [name for name in PILEUPS.schema.names if name not in (*PILEUP.key, "ref")]


def plan(state: LakeState) -> Iterator[Unit]:
    fasta = fasta_digests(state)
    builds = state.finished(BARCODE)
    # Calls follow what is stored, not what is wanted, so they go on when the reads are gone.
    for name, pileup in state.finished(PILEUP).items():
        key = PILEUP.unit_key(name)
        reference = {"reference": key["reference"]}
        if build := builds.get(BARCODE.unit_name(reference)):
            yield Unit(
                key,
                {"fasta": fasta[key["reference"]], "pileup": pileup, "build": build},
                needs={PILEUPS.name: key, COVERAGE.name: key, BARCODES.name: reference},
            )


def run(task: Task) -> Output:
    if not task.rows[BARCODES.name].files:
        return {}
    reference = load_genome(task.location, task.unit.inputs["fasta"])
    barcodes = _load_barcodes(task.rows[BARCODES.name], reference)
    counts = _counts_at(barcodes, task.rows[PILEUPS.name], reference)
    (read_length,) = task.rows[COVERAGE.name].read(["read_length"])["read_length"].to_pylist()
    calls = call_sample(barcodes, counts, read_length or 1.0, RULES)
    origin = {name: task.unit.inputs[name] for name in ("build", "pileup")}
    records = [{"clade": clade, **call._asdict(), **origin} for clade, call in calls.items()]
    return {CLADE_CALLS.name: [pa.Table.from_pylist(records)]}


@lru_cache(maxsize=4)
def _load_barcodes(stored: Rows, reference: Genome) -> Barcodes:
    rows = stored.read()
    sites, places = np.unique(sites_of(reference, rows), return_inverse=True)
    alleles = codes_of(rows["allele"])
    clades = rows["clade"].combine_chunks().dictionary_encode()
    numbers = clades.indices.to_numpy()
    order = np.lexsort((places, numbers))
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    markers = {
        clade: (places[group], alleles[group])
        for clade, group in zip(clades.dictionary.to_pylist(), groups, strict=True)
    }
    return Barcodes(sites, reference.codes[sites], markers)


def _counts_at(barcodes: Barcodes, pileup: Rows, reference: Genome) -> Integers:
    counts = np.zeros((len(barcodes.sites), 4), np.int64)
    for chunk in pileup.chunks(_COUNT_COLUMNS):
        covered = sites_of(reference, chunk)
        rows = np.minimum(np.searchsorted(covered, barcodes.sites), len(covered) - 1)
        found = covered[rows] == barcodes.sites
        counts[found] = base_counts(chunk.take(rows[found]), barcodes.reference[found])
    return counts


CALL = Stage(
    "call",
    version=1,
    key=PILEUP.key,
    tables=(CLADE_CALLS,),
    plan=plan,
    run=run,
    settings=(RULES,),
    batch_size=32,
)
