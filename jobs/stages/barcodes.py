"""Stage `barcode`: a reference's clades and markers, from its tree or from a PHLAME database."""

from __future__ import annotations

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lake.formats.classifiers import parse_classifier
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit, as_chunks
from lake.jobs.given_clades import intended_members, listed_genomes, stored_tree
from lake.jobs.settings import Settings
from lake.jobs.site_columns import allele_column, position_columns
from lake.jobs.stages.trees import BASE_CALLS, TREE, core_alignment
from lake.jobs.stored_isolates import isolates_of, stored_differences
from lake.jobs.stored_names import name_stored_clades
from lake.jobs.stored_references import References, load_genome
from lake.kernels.barcodes import Barcode
from lake.kernels.clade_markers import CladeRules, find_clades
from lake.kernels.core_sites import CoreRules, tally_runs, uncalled
from lake.kernels.phylogeny import common_ancestors
from lake.kernels.sequences import Genome, Integers, Reals
from lake.store import schemas

_FROM_TREE = (*BASE_CALLS, schemas.ISOLATE_QUALITY, schemas.TREES)
_EARLIER = (schemas.CLADE_NAMES, schemas.BARCODES)


def plan(state: LakeState) -> Iterator[Unit]:
    references, settings = References(state), Settings(state.records(schemas.SETTINGS))
    isolates = isolates_of(state, references)
    trees = state.finished(TREE)
    failed = state.failed(TREE)
    forced: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for given in state.records(schemas.GIVEN_CLADES):
        if given["genomes"]:
            forced[given["reference"]].append(given | {"label": (given["level"], given["label"])})
    for name, record in references.records.items():
        key = {"reference": name}
        unit = TREE.unit_name(key)
        if record["classifier"]:
            yield Unit(key, {"fasta": record["fasta"], "classifier": record["classifier"]})
        elif unit in trees:
            inputs = {
                "fasta": record["fasta"],
                "tree": trees[unit],
                "forced": forced[name],
                "assemblies": {g: its.assembly for g, its in isolates.get(name, {}).items()},
            }
            yield Unit(
                key,
                inputs,
                settings=(settings.rules(CoreRules, name), settings.rules(CladeRules, name)),
                needs={table.name: key for table in (*_FROM_TREE, *_EARLIER)},
                problem="waits for its tree" if unit in failed else None,
            )


def run(task: Task) -> Output:
    reference = load_genome(task.location, task.unit.inputs["fasta"])
    if "classifier" not in task.unit.inputs:
        return _from_tree(task, reference)
    content = task.location.get_object(task.unit.inputs["classifier"])
    clades = parse_classifier(content, "the imported database")
    genomes = len({genome for clade in clades for genome in clade.members})
    return _tables(task, reference, clades, [(None, None)] * len(clades), genomes, 0)


def _from_tree(task: Task, reference: Genome) -> Output:
    rules = task.rules(CladeRules)
    (stored,) = task.rows[schemas.TREES.name].read().to_pylist()
    tree = stored_tree([stored])
    alignment = core_alignment(task, tree.tip_names if tree else [], judged=True)
    found, branches, sites, barred = [], [], alignment.sites, np.zeros(0, bool)
    if tree:
        barred = _outgroup_shares(task, reference, sites) > rules.max_outgroups
        given = task.unit.inputs["forced"]
        intended = intended_members(given, listed_genomes(task.location, given), tree)
        wanted = [genomes for genomes in intended.values() if isinstance(genomes, frozenset)]
        forced = {match.node for match in common_ancestors(tree, wanted) if match}
        found = find_clades(tree, alignment.alleles, rules, forced, barred)
        branches = [(tree.length[clade.node], tree.support[clade.node]) for clade in found]

    label = f"Reference {task.unit.key['reference']!r}"
    if barred.sum() > len(barred) / 2:
        task.notes.append(
            f"{label}: outgroups align to {barred.mean():.0%} of its variable sites, which cannot "
            f"be markers, and {len(found)} clade(s) remain. "
            "A relative this close is better added as a reference in the same --group."
        )
    elif not found:
        task.notes.append(
            f"{label} has no clades, so it gives pileups only. A clade needs "
            f"{rules.min_genomes} isolates on a supported branch of "
            f"{rules.min_branch_snvs:g} SNVs, and an isolate outside it."
        )
    names, lineages = name_stored_clades(task, reference, found, alignment)
    clades = [
        Barcode(name, clade.parent, clade.members, sites[clade.columns], clade.alleles)
        for name, clade in zip(names, found, strict=True)
    ]
    history = [
        {"clade": name, "inside": sorted(inside), "outside": sorted(outside)}
        for name, (inside, outside) in lineages.items()
    ]
    tables = _tables(task, reference, clades, branches, stored["n_genomes"], int(barred.sum()))
    return {**tables, schemas.CLADE_NAMES.name: as_chunks(history)}


def _outgroup_shares(task: Task, reference: Genome, sites: Integers) -> Reals:
    quality = task.rows[schemas.ISOLATE_QUALITY.name].read().to_pylist()
    outgroups = [row["genome"] for row in quality if row["outgroup"]]
    rows = task.rows[schemas.ISOLATE_CALLS.name]
    # One at a time, since a distant genome has many more runs than an isolate.
    gaps = (uncalled(stored_differences(rows, reference, [genome])[genome]) for genome in outgroups)
    return (len(outgroups) - tally_runs(len(reference), gaps)[sites]) / max(len(outgroups), 1)


def _tables(
    task: Task,
    reference: Genome,
    clades: Sequence[Barcode],
    branches: Sequence[tuple[float | None, float | None]],
    genomes: int,
    barred: int,
) -> Output:
    records: list[dict[str, Any]] = []
    for clade, (length, support) in zip(clades, branches, strict=True):
        parent = {"clade": None, "nesting": 0} if clade.parent is None else records[clade.parent]
        records.append(
            {
                "clade": clade.name,
                "parent": parent["clade"],
                "nesting": 1 + (parent["nesting"] or 0),
                "n_genomes": len(clade.members),
                "n_markers": len(clade.sites),
                "branch_length": length,
                "support": None if support is None or math.isnan(support) else support,
            }
        )
    members = [{"clade": c.name, "genome": genome} for c in clades for genome in c.members]
    markers = [
        pa.table(
            position_columns(reference, clade.sites)
            | {"clade": pa.repeat(clade.name, len(clade.sites))}
            | {"allele": allele_column(clade.alleles)}
        )
        for clade in clades
    ]
    build = {
        "n_genomes": genomes,
        "outgroup_sites": barred,
        "build": _digest(clades, genomes),
        "fingerprint": task.fingerprint,
    }
    return {
        schemas.BUILDS.name: as_chunks([build]),
        schemas.CLADES.name: as_chunks(records),
        schemas.CLADE_MEMBERS.name: as_chunks(members),
        schemas.BARCODES.name: [pa.concat_tables(markers)] if markers else [],
    }


def _digest(clades: Sequence[Barcode], genomes: int) -> str:
    """Calls follow this and not the fingerprint, so a level that forces nothing new costs none."""
    digest = hashlib.sha256(b"%d" % genomes)
    for name, parent, members, sites, alleles in clades:
        digest.update(json.dumps([name, parent, len(members), sites.tolist()]).encode())
        digest.update(alleles.tobytes())
    return digest.hexdigest()[:32]


BARCODE = Stage(
    "barcode",
    version=1,
    key=("reference",),
    tables=(
        schemas.BUILDS,
        schemas.CLADES,
        schemas.CLADE_MEMBERS,
        schemas.CLADE_NAMES,
        schemas.BARCODES,
    ),
    plan=plan,
    run=run,
)
