"""Stage `pileup`: one sample's base counts and coverage on one reference.

A sample's units are one bundle, so its reads are read once for all the references that need them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa

from lake.jobs.counting import Counting, Pileup, ReadRules
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit, as_chunks
from lake.jobs.read_units import (
    Contest,
    FileFit,
    count_runs,
    files_by_sample,
    recheck_files,
    rules_for,
    runs_of,
    sizes_of,
    start_counting,
)
from lake.jobs.settings import Settings
from lake.jobs.site_columns import allele_column, position_columns
from lake.jobs.stored_references import References
from lake.kernels.foreign_reads import WINDOW, Tallies, typical_depth
from lake.kernels.reads import FATES
from lake.kernels.sequences import Genome
from lake.kernels.tallies import Tally
from lake.store.schemas import COVERAGE, PILEUPS, READ_FILES, SETTINGS

_STRANDS = ("forward", "reverse")
_LEAST_READS_TO_DOUBT, _SHORTEST_SURE_READ = 1000, 56
_SITES_PER_ROW_GROUP = 1 << 19


def recheck(state: LakeState, thorough: bool) -> None:
    recheck_files(state, READ_FILES, ("cohort", "sample_id"), ("pileup", "profile"), thorough)


def plan(state: LakeState) -> Iterator[Unit]:
    references, finished = References(state), state.finished(PILEUP)
    fit, names = FileFit(state, references), list(references.fasta)
    rules = Settings(state.records(SETTINGS)).rules(ReadRules)
    competing = {name: references.competing(name) for name in names}
    for cohort, sample_id, files in files_by_sample(state) if names else ():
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
                {"fasta": references.fasta[name], "group": competing[name], "runs": runs},
                settings=(rules_for(files, rules),),
                reads=sizes,
                hints=hints,
                bundle=(cohort, sample_id),
                problem=misfits[name][-1] if misfits[name] else None,
            )


def prepare(tasks: Sequence[Task]) -> tuple[Counting, dict[Contest, Pileup]]:
    wanted = [(task.unit.inputs["fasta"], task.unit.inputs["group"]) for task in tasks]
    counting, pileups = start_counting(tasks[0].location, wanted, tasks[0].rules(ReadRules))
    count_runs(tasks[0], counting, pileups)
    return counting, pileups


def run(task: Task) -> Output:
    counting, pileups = task.prepared
    pileup: Pileup = pileups[task.unit.inputs["fasta"], task.unit.inputs["group"]]
    if pileup.refusal:
        raise pileup.refusal
    tally, sites, kept = pileup.tally, len(pileup.reference), pileup.reads["kept"]
    read_length = tally.aligned_bases / kept if kept else None
    bases, covered = tally.depths(WINDOW)
    coverage = {
        "depth": bases.sum() / sites,
        "typical_depth": typical_depth(Tallies(bases, 0 * bases), sites, read_length or 1),
        "breadth": covered / sites,
        "read_length": read_length,
        "reads_total": counting.total_reads,
        "pileup": task.fingerprint,
    } | {f"reads_{fate}": pileup.reads[fate] for fate in FATES}
    coverage["reads_unmapped"] = counting.total_reads - pileup.reads.total()
    if doubt := _doubt(pileup.reads, read_length or 0, covered):
        task.notes.append(f"{'/'.join(task.unit.key.values())}: {doubt}")
    return {
        PILEUPS.name: _row_groups(pileup.reference, tally) if covered else [],
        COVERAGE.name: as_chunks([coverage]),
    }


def _doubt(reads: Counter[str], read_length: float, covered: int) -> str | None:
    """Why nearly all of a reference's reads were lost, where a setting would keep them."""
    enough = max(5 * reads["kept"], _LEAST_READS_TO_DOUBT)
    if reads["duplicate"] > 4 * enough:
        return "nearly all reads are duplicates. For amplicons, set reads.duplicates to keep"
    if reads["low_mapq"] > enough and read_length < _SHORTEST_SURE_READ:
        return "most reads are too short to place surely. A lower reads.min_mapq keeps them"
    if reads["kept"] and not covered:
        return "every base is below reads.min_base_quality"
    return None


def _row_groups(reference: Genome, tally: Tally) -> Iterator[pa.Table]:
    for start in range(0, len(reference), _SITES_PER_ROW_GROUP):
        sites, values = tally.covered(start, start + _SITES_PER_ROW_GROUP)
        columns = position_columns(reference, sites)
        columns["ref"] = allele_column(reference.codes[sites])
        for strand, (depths, *others) in zip(_STRANDS, values, strict=True):
            columns[f"depth_{strand}"] = depths
            columns |= {
                f"alt_{base}_{strand}": its for base, its in zip("acgt", others, strict=True)
            }
        yield pa.table(columns)


PILEUP = Stage(
    "pileup",
    version=2,
    key=("reference", "cohort", "sample_id"),
    tables=(PILEUPS, COVERAGE),
    plan=plan,
    run=run,
    prepare=prepare,
    recheck=recheck,
)
