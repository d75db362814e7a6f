"""Stage `isolate`: one isolate's base calls on one reference, from its assembly or its reads.

An isolate of a group is called on every reference of the group, and they compete for it as they do
for a sample's reads. So it has calls on a relative just where its reads would stray to that one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lake.jobs.aligner import align_assembly
from lake.jobs.counting import Pileup, ReadRules
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit, as_chunks
from lake.jobs.read_units import (
    FileFit,
    count_runs,
    recheck_files,
    rules_for,
    runs_of,
    sizes_of,
    start_counting,
)
from lake.jobs.settings import Settings
from lake.jobs.site_columns import allele_column, position_columns
from lake.jobs.stored_isolates import isolates_of
from lake.jobs.stored_references import References, load_contigs, load_genome
from lake.kernels.base_calls import BaseCallRules, call_bases, differences
from lake.kernels.core_sites import uncalled
from lake.kernels.read_calls import ReadCallRules, call_from_reads, repeated_sites
from lake.kernels.sequences import Codes, Genome, N
from lake.store import schemas


def recheck(state: LakeState, thorough: bool) -> None:
    recheck_files(state, schemas.ISOLATE_FILES, ("genome",), ("isolate",), thorough)


def plan(state: LakeState) -> Iterator[Unit]:
    references, settings = References(state), Settings(state.records(schemas.SETTINGS))
    fit = FileFit(state, references)
    for name, isolates in isolates_of(state, references).items():
        group = references.group[name]
        for genome, isolate in isolates.items():
            served = [member for member in group if not fit.misfits(isolate.files, member)]
            if served and name not in served:
                continue
            inputs = {
                "fasta": references.fasta[name],
                "group": references.competing(name),
                "served": {member: references.fasta[member] for member in served},
                "assembly": isolate.assembly,
                "runs": runs_of(isolate.files),
                "outgroup": isolate.outgroup_of == name,
            }
            kind = BaseCallRules if isolate.assembly else ReadCallRules
            rules: list[Any] = [settings.rules(kind, name)]
            if not isolate.assembly or isolate.outgroup_of or len(group) > 1:
                rules.append(rules_for(isolate.files, settings.rules(ReadRules)))
            yield Unit(
                {"reference": name, "genome": genome},
                inputs,
                settings=tuple(rules),
                reads=sizes_of(isolate.files),
                hints=fit.hints(isolate.files),
                bundle=(group[0], genome),
                problem=None if served else fit.misfits(isolate.files, name)[-1],
            )


def prepare(tasks: Sequence[Task]) -> dict[str, Pileup]:
    """The isolate's pileup on each reference of its group, unless no unit has a use for one."""
    task = next((t for t in tasks if _needs_pileups(t)), None)
    if task is None:
        return {}
    inputs = task.unit.inputs
    wanted = {name: (fasta, inputs["group"]) for name, fasta in inputs["served"].items()}
    rules = task.rules(ReadRules)
    counting, pileups = start_counting(task.location, wanted.values(), rules, bool(inputs["runs"]))
    if inputs["runs"]:
        count_runs(task, counting, pileups)
    else:
        counting.add_assembly(_assembly(task))
    return {name: pileups[key] for name, key in wanted.items()}


def run(task: Task) -> Output:
    inputs, pileups = task.unit.inputs, task.prepared
    name, reference = task.unit.key["reference"], load_genome(task.location, inputs["fasta"])
    if name in pileups and (refusal := pileups[name].refusal):
        raise refusal
    rivals = {r: np.mean(_calls(task, pileup) != N) for r, pileup in pileups.items() if r != name}
    best_rival = max(rivals.values(), default=0.0)

    if not _needs_pileups(task):
        calls = _assembly_calls(task, reference)
    else:
        calls = _calls(task, pileups[name])
        if inputs["assembly"] and not inputs["outgroup"] and np.mean(calls != N) >= best_rival:
            calls = np.where(calls == N, calls, _assembly_calls(task, reference))
    sites, lengths, alleles = differences(reference, calls)
    columns = {"length": lengths, "allele": allele_column(alleles)}
    output = {schemas.ISOLATE_CALLS.name: [pa.table(position_columns(reference, sites) | columns)]}
    coverage = {
        "called_fraction": np.mean(calls != N),
        "snvs": lengths[alleles != N].sum(),
        "median_depth": None,
        "rival": max(rivals, key=rivals.__getitem__, default=None),
        "rival_called_fraction": best_rival,
    }

    if inputs["runs"]:
        depths = pileups[name].tally.counts().sum(axis=(1, 2), dtype=np.int32)
        coverage["median_depth"] = np.median(depths)
        deep = repeated_sites(depths, task.rules(ReadCallRules))
        marked = np.where(deep, np.uint8(N), reference.codes)
        sites, lengths = uncalled(differences(reference, marked))
        repeats = pa.table(position_columns(reference, sites) | {"length": lengths})
        output[schemas.ISOLATE_REPEATS.name] = [repeats]
    return output | {schemas.ISOLATE_COVERAGE.name: as_chunks([coverage])}


def _needs_pileups(task: Task) -> bool:
    return any(isinstance(rules, ReadRules) for rules in task.unit.settings)


def _assembly_calls(task: Task, reference: Genome) -> Codes:
    rules = task.rules(BaseCallRules)
    return call_bases(reference, align_assembly(reference, _assembly(task), rules.min_mapq), rules)


def _calls(task: Task, pileup: Pileup) -> Codes:
    if pileup.indels is not None:
        return call_from_reads(pileup.tally.counts(), pileup.indels, task.rules(ReadCallRules))
    # An assembly's shreds have no errors to filter.
    alleles = pileup.tally.counts().sum(axis=1, dtype=np.int32)
    return np.where(alleles.any(axis=1), alleles.argmax(axis=1), N).astype(np.uint8)


def _assembly(task: Task) -> Genome:
    return Genome.from_contigs(load_contigs(task.location, task.unit.inputs["assembly"]))


ISOLATE = Stage(
    "isolate",
    version=2,
    key=("reference", "genome"),
    tables=(schemas.ISOLATE_CALLS, schemas.ISOLATE_REPEATS, schemas.ISOLATE_COVERAGE),
    plan=plan,
    run=run,
    prepare=prepare,
    batch_size=4,
    recheck=recheck,
)
