"""Stage `barcode`: a reference's tree, clades and markers, from its isolates' base calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lake.errors import first_few
from lake.formats.trees import format_newick, parse_tree
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.stages.isolate_calls import ISOLATE
from lake.jobs.stored_genomes import (
    allele_column,
    codes_of,
    load_genome,
    position_columns,
    sites_of,
)
from lake.jobs.tree_builder import build_tree
from lake.kernels.base_calls import Differences
from lake.kernels.branch_lengths import scale_to_snvs
from lake.kernels.clade_markers import Clade, CladeRules, find_clades
from lake.kernels.clade_names import Lineage, name_clades, remember
from lake.kernels.core_sites import CoreAlignment, CoreRules, align_core, called_fraction, snv_sites
from lake.kernels.phylogeny import Tree, ladderize, prune, root_at_midpoint
from lake.kernels.sequences import Codes, Genome
from lake.store import schemas

CORE_RULES, CLADE_RULES = CoreRules(), CladeRules()


def plan(state: LakeState) -> Iterator[Unit]:
    finished, failed = state.finished(ISOLATE), state.failed(ISOLATE)
    isolates: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in state.records(schemas.ISOLATES):
        name = ISOLATE.unit_name(record)
        calls = None if name in failed else finished.get(name)
        isolates[record["reference"]][record["genome"]] = [record["assembly"], calls]
    for record in state.records(schemas.REFERENCE_GENOMES):
        if genomes := isolates.get(record["reference"]):
            key = {"reference": record["reference"]}
            # Clades built from some of the isolates would only be replaced at the next refresh.
            missing = [genome for genome, (_, calls) in genomes.items() if calls is None]
            yield Unit(
                key,
                {"fasta": record["fasta"], "tree": record["tree"], "genomes": genomes},
                needs={schemas.ISOLATE_CALLS.name: key, schemas.CLADE_NAMES.name: key},
                problem=f"waits for the base calls of {first_few(missing)}" if missing else None,
            )


def run(task: Task) -> Output:
    inputs = task.unit.inputs
    reference = load_genome(task.location, inputs["fasta"])
    genomes = _read_differences(task, reference)
    given, left_out = None, {}
    if inputs["tree"]:
        given = parse_tree(task.location.get_object(inputs["tree"]).decode(), "the given tree")
        left_out = dict.fromkeys(genomes.keys() - set(given.names), "not in the given tree")
    usable = {name: genome for name, genome in genomes.items() if name not in left_out}
    alignment = align_core(reference.codes, usable, CORE_RULES)
    left_out |= alignment.left_out

    tree, clades = None, []
    if len(alignment.genomes) > CLADE_RULES.min_genomes and len(alignment.sites):
        tree = _rooted_tree(alignment, given)
        clades = find_clades(tree, _in_tip_order(alignment, tree), CLADE_RULES)
    names, lineages = _names(task, clades, alignment.genomes)

    label = f"Reference {task.unit.key['reference']!r}"
    task.notes.extend(f"{label} leaves out {g!r}: {why}" for g, why in sorted(left_out.items()))
    if not clades:
        task.notes.append(
            f"{label} has no clades, so it gives pileups only. A clade needs "
            f"{CLADE_RULES.min_genomes} isolates on a supported branch of "
            f"{CLADE_RULES.min_branch_snvs:g} SNVs, and an isolate outside it."
        )
    quality = [
        {
            "genome": name,
            "included": name not in left_out,
            "reason": left_out.get(name),
            "called_fraction": called_fraction(genome, len(reference)),
            "snvs": len(snv_sites(genome)),
        }
        for name, genome in genomes.items()
    ]
    summary = {
        "newick": format_newick(tree) if tree else None,
        "n_genomes": len(alignment.genomes),
        "core_sites": alignment.core_size,
        "variable_sites": len(alignment.sites),
        "build": task.fingerprint,
    }
    named = list(zip(names, clades, strict=True))
    records: dict[str, list[dict[str, Any]]] = {
        schemas.ISOLATE_QUALITY.name: quality,
        schemas.TREES.name: [summary],
        schemas.CLADES.name: _clade_records(tree, named) if tree else [],
        schemas.CLADE_MEMBERS.name: [
            {"clade": name, "genome": genome} for name, clade in named for genome in clade.members
        ],
        schemas.CLADE_NAMES.name: [
            {"clade": name, "inside": sorted(inside), "outside": sorted(outside)}
            for name, (inside, outside) in lineages.items()
        ],
    }
    output = {table: [pa.Table.from_pylist(rows)] for table, rows in records.items() if rows}
    markers = [
        pa.table(
            position_columns(reference, alignment.sites[clade.columns])
            | {"clade": pa.repeat(name, len(clade.alleles)), "allele": allele_column(clade.alleles)}
        )
        for name, clade in named
    ]
    return output | ({schemas.BARCODES.name: [pa.concat_tables(markers)]} if markers else {})


def _read_differences(task: Task, reference: Genome) -> dict[str, Differences]:
    """An isolate that equals the reference everywhere has no stored rows."""
    nothing = Differences(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.uint8))
    genomes = dict.fromkeys(sorted(task.unit.inputs["genomes"]), nothing)
    for chunk in task.rows[schemas.ISOLATE_CALLS.name].chunks():
        name = chunk["genome"][0].as_py()
        sites, lengths, alleles = genomes[name]
        genomes[name] = Differences(
            np.append(sites, sites_of(reference, chunk)),
            np.append(lengths, chunk["length"].to_numpy()),
            np.append(alleles, codes_of(chunk["allele"])),
        )
    return genomes


def _rooted_tree(alignment: CoreAlignment, given: Tree | None) -> Tree:
    tree = prune(given, set(alignment.genomes)) if given else build_tree(alignment)
    tree = scale_to_snvs(tree, _in_tip_order(alignment, tree))
    return tree if tree.rooted else ladderize(root_at_midpoint(tree))


def _in_tip_order(alignment: CoreAlignment, tree: Tree) -> Codes:
    row = {name: number for number, name in enumerate(alignment.genomes)}
    return alignment.alleles[[row[name] for name in tree.tip_names]]


def _names(
    task: Task, clades: Sequence[Clade], genomes: Sequence[str]
) -> tuple[list[str], Mapping[str, Lineage]]:
    """Name the clades, and return the record of all names with theirs brought up to date."""
    earlier = {
        record["clade"]: Lineage(frozenset(record["inside"]), frozenset(record["outside"]))
        for record in task.rows[schemas.CLADE_NAMES.name].read().to_pylist()
    }
    # Lineages are kept by content, since a genome's name can be given to another assembly.
    assembly = {name: task.unit.inputs["genomes"][name][0][:16] for name in genomes}
    everyone = frozenset(assembly.values())
    members = [frozenset(assembly[name] for name in clade.members) for clade in clades]
    names = name_clades(members, [clade.parent for clade in clades], everyone, earlier)
    return names, remember(earlier, dict(zip(names, members, strict=True)), everyone)


def _clade_records(tree: Tree, named: Sequence[tuple[str, Clade]]) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = []
    for name, clade in named:
        parent = {"clade": None, "level": 0} if clade.parent is None else records[clade.parent]
        support = tree.support[clade.node]
        records.append(
            {
                "clade": name,
                "parent": parent["clade"],
                "level": 1 + (parent["level"] or 0),
                "n_genomes": len(clade.members),
                "n_markers": len(clade.columns),
                "branch_length": tree.length[clade.node],
                "support": None if np.isnan(support) else support,
            }
        )
    return records


BARCODE = Stage(
    "barcode",
    version=1,
    key=("reference",),
    tables=(
        schemas.ISOLATE_QUALITY,
        schemas.TREES,
        schemas.CLADES,
        schemas.CLADE_MEMBERS,
        schemas.CLADE_NAMES,
        schemas.BARCODES,
    ),
    plan=plan,
    run=run,
    settings=(CORE_RULES, CLADE_RULES),
)
