"""Stage `tree`: which of its isolates a reference uses, and their rooted tree."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lake.errors import first_few
from lake.formats.trees import format_newick, parse_tree
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit, as_chunks
from lake.jobs.settings import Settings
from lake.jobs.stages.isolate_calls import ISOLATE
from lake.jobs.stored_isolates import Isolate, isolates_of, stored_differences, stored_repeats
from lake.jobs.stored_references import References, load_genome
from lake.jobs.tree_builder import build_tree
from lake.kernels.branch_lengths import scale_to_snvs
from lake.kernels.core_sites import CoreAlignment, CoreRules, align_core
from lake.kernels.dereplication import representatives
from lake.kernels.phylogeny import Tree, ladderize, prune, root_at_midpoint
from lake.store import schemas

BASE_CALLS = (schemas.ISOLATE_CALLS, schemas.ISOLATE_REPEATS, schemas.ISOLATE_COVERAGE)
_MOST_NOTES, _FEWEST_GENOMES = 20, 3


def plan(state: LakeState) -> Iterator[Unit]:
    references, settings = References(state), Settings(state.records(schemas.SETTINGS))
    finished, failed = state.finished(ISOLATE), state.failed(ISOLATE)
    wanted = {ISOLATE.unit_name(unit.key) for unit in ISOLATE.plan(state)}
    # A reference that has lost all its isolates keeps its units, and so the record of its names.
    emptied: dict[str, dict[str, Isolate]] = {
        name: {}
        for name, record in references.records.items()
        if TREE.unit_name(record) in state.finished(TREE) and not record["classifier"]
    }
    for name, isolates in (emptied | isolates_of(state, references)).items():
        key, genomes, missing = {"reference": name}, {}, []
        for genome, isolate in isolates.items():
            if (unit := ISOLATE.unit_name(key | {"genome": genome})) in wanted:
                genomes[genome] = [finished.get(unit), isolate.outgroup_of]
                if unit in failed or unit not in finished:
                    missing.append(genome)
        record = references.records[name]
        yield Unit(
            key,
            {"fasta": record["fasta"], "tree": record["tree"], "genomes": genomes},
            settings=(settings.rules(CoreRules, name),),
            needs={table.name: key for table in BASE_CALLS},
            # Clades built from some of the isolates would only be replaced at the next refresh.
            problem=f"waits for the base calls of {first_few(missing)}" if missing else None,
        )


def run(task: Task) -> Output:
    inputs, rules, coverage = task.unit.inputs, task.rules(CoreRules), isolate_coverage(task)
    name, given = task.unit.key["reference"], None
    if inputs["tree"]:
        given = parse_tree(task.location.get_object(inputs["tree"]).decode(), "the given tree")
    tips = set(given.names) if given else inputs["genomes"].keys()

    outgroups: dict[str, str] = {}
    left_out: dict[str, str] = {}
    for genome, (_, outgroup_of) in inputs["genomes"].items():
        fit = coverage[genome]
        if outgroup_of:
            # One reference's outgroup may be of another's own species, and is then neither.
            ours = outgroup_of != name and fit["called_fraction"] >= rules.min_called
            (left_out if ours else outgroups)[genome] = f"added as an outgroup of {outgroup_of!r}"
        elif fit["called_fraction"] < rules.min_called <= fit["rival_called_fraction"]:
            outgroups[genome] = f"assigned to reference {fit['rival']!r}"
        elif why := _fault(fit, rules) if genome in tips else "not in the given tree":
            left_out[genome] = why
    usable = sorted(inputs["genomes"].keys() - outgroups.keys() - left_out.keys())
    alignment = core_alignment(task, usable)
    left_out |= alignment.left_out
    if stand_ins := _dereplicate(alignment, coverage, rules):
        usable = [genome for genome in alignment.genomes if genome not in stand_ins]
        del alignment
        alignment = core_alignment(task, usable, judged=True)
        left_out |= alignment.left_out

    label = f"Reference {name!r}"
    notes = [f"{label} leaves out {genome!r}: {why}" for genome, why in sorted(left_out.items())]
    task.notes.extend(notes[:_MOST_NOTES])
    if (more := len(notes) - _MOST_NOTES) > 0:
        task.notes.append(f"{label} leaves out {more} more; see the view `isolate_quality`.")
    reasons = outgroups | left_out | {g: f"dereplicated to {r!r}" for g, r in stand_ins.items()}
    quality = [
        {
            "genome": genome,
            "included": genome not in reasons,
            "outgroup": genome in outgroups,
            "reason": reasons.get(genome),
            "represented_by": stand_ins.get(genome),
        }
        for genome in inputs["genomes"]
    ]
    enough = len(alignment.genomes) >= _FEWEST_GENOMES and len(alignment.sites)
    summary = {
        "newick": format_newick(_rooted_tree(alignment, given)) if enough else None,
        "n_genomes": len(alignment.genomes),
        "core_sites": alignment.core_size,
        "variable_sites": len(alignment.sites),
    }
    return {
        schemas.ISOLATE_QUALITY.name: as_chunks(quality),
        schemas.TREES.name: as_chunks([summary]),
    }


def isolate_coverage(task: Task) -> dict[str, dict[str, Any]]:
    return {
        row["genome"]: row for row in task.rows[schemas.ISOLATE_COVERAGE.name].read().to_pylist()
    }


def core_alignment(task: Task, genomes: Collection[str], judged: bool = False) -> CoreAlignment:
    """Genomes that were `judged` among more are not tried again as mixtures."""
    rules = task.rules(CoreRules)
    reference = load_genome(task.location, task.unit.inputs["fasta"])
    coverage = isolate_coverage(task)
    from_reads = [genome for genome in genomes if coverage[genome]["median_depth"] is not None]
    return align_core(
        reference.codes,
        stored_differences(task.rows[schemas.ISOLATE_CALLS.name], reference, genomes),
        stored_repeats(task.rows[schemas.ISOLATE_REPEATS.name], reference, from_reads),
        replace(rules, max_mixed_sites=len(reference)) if judged else rules,
    )


def _fault(coverage: Mapping[str, Any], rules: CoreRules) -> str | None:
    if coverage["rival"] and coverage["rival_called_fraction"] >= rules.min_called:
        return f"covers reference {coverage['rival']!r} too; is it a mixture?"
    if (depth := coverage["median_depth"]) is not None and depth < rules.min_depth:
        return f"its median depth is {depth:g}, under {rules.min_depth:g}"
    return None


def _dereplicate(
    alignment: CoreAlignment, coverage: Mapping[str, Mapping[str, Any]], rules: CoreRules
) -> dict[str, str]:
    """The genome that stands in for each near copy: the most complete, then the deepest."""
    if not rules.dereplicate_below or not alignment.genomes:
        return {}
    rows = [coverage[genome] for genome in alignment.genomes]
    order = np.lexsort(
        [[row["median_depth"] or 0 for row in rows], [row["called_fraction"] for row in rows]]
    )
    merit = np.argsort(order).astype(float)
    chosen = representatives(alignment.alleles, merit, rules.dereplicate_below - 1)
    names = alignment.genomes
    return {names[row]: names[best] for row, best in enumerate(chosen) if row != best}


def _rooted_tree(alignment: CoreAlignment, given: Tree | None) -> Tree:
    tree = prune(given, set(alignment.genomes)) if given else build_tree(alignment)
    row = {genome: number for number, genome in enumerate(alignment.genomes)}
    tree = scale_to_snvs(tree, alignment.alleles[[row[name] for name in tree.tip_names]])
    return tree if tree.rooted else ladderize(root_at_midpoint(tree))


TREE = Stage(
    "tree",
    version=1,
    key=("reference",),
    tables=(schemas.ISOLATE_QUALITY, schemas.TREES),
    plan=plan,
    run=run,
)
