"""Stage `pileup`: one sample's base counts and coverage on one reference.

A sample's units are one bundle, so its reads are read once for all the references that need them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from lake.jobs.counting import Counting, Pileup, ReadRules
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.read_units import (
    FileFit,
    count_runs,
    recheck_files,
    runs_of,
    sizes_of,
    start_counting,
)
from lake.jobs.settings import Settings
from lake.jobs.stored_genomes import References, allele_column, position_columns
from lake.kernels.allele_counts import Counts
from lake.kernels.foreign_reads import WINDOW, Tallies, typical_depth
from lake.kernels.sequences import Genome
from lake.store.schemas import COVERAGE, PILEUPS, READ_FILES, SETTINGS

_STRANDS = ("forward", "reverse")
_FATES = ("kept", "low_mapq", "duplicate", "qc_failed")
_SITES_PER_ROW_GROUP = 1 << 19


def recheck(state: LakeState) -> None:
    recheck_files(state, PILEUP, READ_FILES, ("cohort", "sample_id"))


def plan(state: LakeState) -> Iterator[Unit]:
    references, finished = References(state), state.finished(PILEUP)
    fit, names = FileFit(state, references), list(references.fasta)
    rules = Settings(state.records(SETTINGS)).rules(ReadRules)
    by_sample = itertools.groupby(
        state.records(READ_FILES), lambda r: (r["cohort"], r["sample_id"])
    )
    for (cohort, sample_id), group in by_sample:
        files = list(group)
        keys = {
            name: {"reference": name, "cohort": cohort, "sample_id": sample_id} for name in names
        }
        misfits = {name: fit.misfits(files, name) for name in names}
        served = [name for name in names if not misfits[name]]
        stored = [name for name in names if PILEUP.unit_name(keys[name]) in finished]
        if served:
            # A stored result goes only when none of the sample's files serves its reference.
            wanted = {*served, *(name for name in stored if len(misfits[name]) < len(files))}
        else:
            # A BAM that fits nothing is a fault. Report it once, or wherever a result must stay.
            wanted = set(stored or names[:1])
        runs, sizes, hints = runs_of(files), sizes_of(files), fit.hints(files)
        for name in wanted:
            yield Unit(
                keys[name],
                {
                    "fasta": references.fasta[name],
                    "group": references.competing(name),
                    "runs": runs,
                },
                settings=(rules,),
                reads=sizes,
                hints=hints,
                bundle=(cohort, sample_id),
                problem=misfits[name][-1] if misfits[name] else None,
            )


def prepare(tasks: Sequence[Task]) -> tuple[Counting, dict[tuple[str, tuple[str, ...]], Pileup]]:
    wanted = [(task.unit.inputs["fasta"], task.unit.inputs["group"]) for task in tasks]
    counting, pileups = start_counting(tasks[0].location, wanted, tasks[0].rules(ReadRules))
    count_runs(tasks[0], counting, pileups)
    return counting, pileups


def run(task: Task) -> Output:
    counting, pileups = task.prepared
    pileup: Pileup = pileups[task.unit.inputs["fasta"], task.unit.inputs["group"]]
    if pileup.refusal:
        raise pileup.refusal
    depths = pileup.counts.sum(axis=(1, 2), dtype=np.int32)
    kept = pileup.reads["kept"]
    read_length = pileup.aligned_bases / kept if kept else None
    bases = np.add.reduceat(depths, np.arange(0, len(depths), WINDOW), dtype=float)
    coverage = {
        "depth": depths.mean(),
        "typical_depth": typical_depth(Tallies(bases, 0 * bases), len(depths), read_length or 1),
        "breadth": np.count_nonzero(depths) / len(depths),
        "read_length": read_length,
        "reads_total": counting.total_reads,
        "reads_unmapped": counting.total_reads - pileup.reads.total(),
        "pileup": task.fingerprint,
    } | {f"reads_{fate}": pileup.reads[fate] for fate in _FATES}
    return {
        PILEUPS.name: _row_groups(pileup.reference, pileup.counts),
        COVERAGE.name: [pa.Table.from_pylist([coverage])],
    }


def _row_groups(reference: Genome, counts: Counts) -> Iterator[pa.Table]:
    for start in range(0, len(reference), _SITES_PER_ROW_GROUP):
        window = counts[start : start + _SITES_PER_ROW_GROUP]
        sites = start + np.flatnonzero(window.any(axis=(1, 2)))
        covered, alleles = counts[sites], reference.codes[sites]
        columns = position_columns(reference, sites) | {"ref": allele_column(alleles)}
        for strand, name in enumerate(_STRANDS):
            columns[f"depth_{name}"] = covered[:, strand].sum(axis=1, dtype=np.int32)
            for code, base in enumerate("acgt"):
                columns[f"alt_{base}_{name}"] = covered[:, strand, code] * (alleles != code)
        yield pa.table(columns)


PILEUP = Stage(
    "pileup",
    version=1,
    key=("reference", "cohort", "sample_id"),
    tables=(PILEUPS, COVERAGE),
    plan=plan,
    run=run,
    prepare=prepare,
    recheck=recheck,
)
