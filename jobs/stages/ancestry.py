"""Stages `ancestry`, which places a block of genes' changes on a tree, and `branch`, their sums."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from lake.errors import InputError, first_few
from lake.formats.trees import parse_tree
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.settings import Settings
from lake.jobs.stages.trees import TREE
from lake.jobs.stored_pangenomes import FEWEST_TIPS, branch_keys, load_block, load_genomes
from lake.kernels.ancestral_states import AncestryRules, gene_events
from lake.kernels.phylogeny import Tree, node_heights, prune
from lake.store.location import Location
from lake.store.pangenome_schemas import (
    BLOCK_EVENTS,
    BRANCH_EVENTS,
    GENE_BLOCKS,
    GENE_EVENTS,
    PANGENOMES,
)
from lake.store.schemas import SETTINGS, TREES

_CELLS_AT_ONCE = 1 << 21
_LEAST_CHANGE = 0.01
"""Stochastic mapping gives every gene a little change on every branch."""


def plan(state: LakeState) -> Iterator[Unit]:
    rules, records = Settings(state.records(SETTINGS)).rules(AncestryRules), _pangenomes(state)
    for block in state.records(GENE_BLOCKS):
        inputs, needs, problem = _tree_inputs(state, records[block["pangenome"]])
        key = ANCESTRY.key_of(block)
        yield Unit(key, inputs | {"genes": block["genes"]}, (rules,), needs, problem=problem)


def run(task: Task) -> Output:
    inputs, method = task.unit.inputs, task.rules(AncestryRules).method
    tree, block = _tree(task)[0], load_block(task.location, inputs["genomes"], inputs["genes"])
    column = {genome: place for place, genome in enumerate(block.genomes)}
    presence = block.presence()[:, [column[name] for name in tree.tip_names]]
    varying = np.flatnonzero(presence.any(axis=1) & ~presence.all(axis=1))
    keys, genes, sums = branch_keys(tree), pa.array(block.genes), np.zeros((2, len(tree.parent)))
    step, found = _CELLS_AT_ONCE // len(tree.parent) + 1, []
    for some in (varying[start : start + step] for start in range(0, len(varying), step)):
        gains, losses = gene_events(tree, presence[some], method)
        sums += gains.sum(axis=0), losses.sum(axis=0)
        rows, nodes = changed = np.nonzero(gains + losses >= _LEAST_CHANGE)
        found.append((some[rows], nodes, gains[changed], losses[changed]))

    def changes() -> Iterator[pa.Table]:
        rows, nodes, gains, losses = map(np.concatenate, zip(*found, strict=True))
        for some in (slice(at, at + _CELLS_AT_ONCE) for at in range(0, len(rows), _CELLS_AT_ONCE)):
            names = pa.DictionaryArray.from_arrays(rows[some], genes)
            amounts = {"gene": names, "gains": gains[some], "losses": losses[some]}
            yield pa.table(amounts | _columns_of(keys.take(nodes[some])))

    totals = {"branch": np.arange(1, len(tree.parent)), "gains": sums[0, 1:], "losses": sums[1, 1:]}
    return {GENE_EVENTS.name: changes() if found else [], BLOCK_EVENTS.name: [pa.table(totals)]}


def plan_branches(state: LakeState) -> Iterator[Unit]:
    blocks, waiting = defaultdict(list), set()
    for unit in plan(state):
        blocks[unit.key["pangenome"]].append(ANCESTRY.fingerprint(unit))
        if not state.has_finished(ANCESTRY, unit):
            waiting.add(unit.key["pangenome"])
    for name, record in _pangenomes(state).items():
        key, (inputs, needs, _) = {"pangenome": name}, _tree_inputs(state, record)
        yield Unit(
            key,
            inputs | {"blocks": blocks[name]},
            needs=needs | {BLOCK_EVENTS.name: key},
            problem="waits for its ancestral states" if name in waiting else None,
        )


def sum_branches(task: Task) -> Output:
    tree, absent = _tree(task)
    if absent:
        task.notes.append(
            f"Pangenome {task.unit.key['pangenome']!r} leaves out the isolates that its matrix "
            f"lacks: {first_few(absent)}."
        )
    gains, losses = np.zeros((2, len(tree.parent) - 1))
    # Floating-point sums depend on their order.
    blocks = task.rows[BLOCK_EVENTS.name]
    for file in sorted(blocks.files, key=lambda file: file.lowest["block"]):
        part = replace(blocks, files=(file,)).read(["gains", "losses"])
        gains, losses = gains + part["gains"].to_numpy(), losses + part["losses"].to_numpy()
    keys = branch_keys(tree).slice(1)
    columns = {
        "core": tree.length[1:],
        "depth": node_heights(tree)[tree.parent[1:]],
        "is_tip": [bool(name) for name in tree.names[1:]],
        "gains": gains,
        "losses": losses,
        "events": gains + losses,
        "branch": np.arange(1, len(tree.parent)),
        "parent": tree.parent[1:],
    }
    return {BRANCH_EVENTS.name: [pa.table(_columns_of(keys) | columns)]}


def _columns_of(rows: pa.Table) -> dict[str, Any]:
    return dict(zip(rows.column_names, rows.columns, strict=True))


def _pangenomes(state: LakeState) -> dict[str, dict[str, Any]]:
    return {record["pangenome"]: record for record in state.records(PANGENOMES)}


def _tree_inputs(
    state: LakeState, record: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], str | None]:
    """A unit's inputs, needs and problem, as far as they concern its tree."""
    inputs = {"genomes": record["genomes"], "tree": record["tree"]}
    if record["tree"]:
        return inputs, {}, None
    key = {"reference": record["reference"]}
    built = state.finished(TREE).get(TREE.unit_name(key))
    problem = None if built else f"waits for the tree of reference {key['reference']!r}"
    return inputs | {"built": built}, {TREES.name: key}, problem


def _tree(task: Task) -> tuple[Tree, list[str]]:
    """Its tips that the matrix has, and the names of the others."""
    if digest := task.unit.inputs["tree"]:
        text = task.location.get_object(digest).decode()
    elif not (text := task.rows[TREES.name].read(["newick"])["newick"][0].as_py()):
        raise InputError("its reference has too few isolates for a tree")
    return _pruned(task.location, text, task.unit.inputs["genomes"])


@lru_cache(maxsize=2)
def _pruned(location: Location, text: str, genomes: str) -> tuple[Tree, list[str]]:
    tree, known = parse_tree(text, "the stored tree"), set(load_genomes(location, genomes))
    if len(known.intersection(tree.tip_names)) < FEWEST_TIPS:
        raise InputError(f"its matrix has under {FEWEST_TIPS} of its tree's tips")
    tree, absent = replace(tree, length=tree.length.clip(0)), sorted(set(tree.tip_names) - known)
    if not (tree := prune(tree, known)).length[1:].any():
        raise InputError("all the branches between its genomes have a length of 0")
    return tree, absent


ANCESTRY = Stage(
    "ancestry",
    version=1,
    key=("pangenome", "block"),
    tables=(GENE_EVENTS, BLOCK_EVENTS),
    plan=plan,
    run=run,
)
BRANCH = Stage(
    "branch",
    version=1,
    key=("pangenome",),
    tables=(BRANCH_EVENTS,),
    plan=plan_branches,
    run=sum_branches,
    batch_size=8,
)
