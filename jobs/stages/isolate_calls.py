"""Stage `isolate`: one assembly's base calls on its reference."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from lake.jobs.aligner import align_assembly
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.stored_genomes import (
    allele_column,
    fasta_digests,
    load_contigs,
    load_genome,
    position_columns,
)
from lake.kernels.base_calls import BaseCallRules, call_bases, differences
from lake.kernels.sequences import Genome
from lake.store.schemas import ISOLATE_CALLS, ISOLATES

RULES = BaseCallRules()


def plan(state: LakeState) -> Iterator[Unit]:
    fasta = fasta_digests(state)
    for record in state.records(ISOLATES):
        key = {"reference": record["reference"], "genome": record["genome"]}
        yield Unit(key, {"fasta": fasta[record["reference"]], "assembly": record["assembly"]})


def run(task: Task) -> Output:
    reference = load_genome(task.location, task.unit.inputs["fasta"])
    assembly = Genome.from_contigs(load_contigs(task.location, task.unit.inputs["assembly"]))
    calls = call_bases(reference, align_assembly(reference, assembly, RULES.min_mapq), RULES)
    sites, lengths, alleles = differences(reference, calls)
    columns = {"length": lengths, "allele": allele_column(alleles)}
    return {ISOLATE_CALLS.name: [pa.table(position_columns(reference, sites) | columns)]}


ISOLATE = Stage(
    "isolate",
    version=1,
    key=("reference", "genome"),
    tables=(ISOLATE_CALLS,),
    plan=plan,
    run=run,
    settings=(RULES,),
    batch_size=4,
)
