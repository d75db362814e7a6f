"""Pangenomes as stages use them: their matrices, their branches, and which can be compared."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from lake.errors import first_few
from lake.formats.gene_matrices import GeneMatrix
from lake.kernels.gene_turnover import Branches
from lake.kernels.phylogeny import Tree, common_ancestors
from lake.store.location import Location

_CELLS_PER_BLOCK = 20_000_000
FEWEST_TIPS = 3


def block_objects(matrix: GeneMatrix) -> Iterator[bytes]:
    """A line of the genes' names as JSON, and then their bits."""
    step = max(_CELLS_PER_BLOCK // len(matrix.genomes), 1)
    for start in range(0, len(matrix.genes), step):
        some = slice(start, start + step)
        yield json.dumps(matrix.genes[some]).encode() + b"\n" + matrix.bits[some].tobytes()


def load_block(location: Location, genomes: str, genes: str) -> GeneMatrix:
    line, _, bits = location.get_object(genes).partition(b"\n")
    names = json.loads(line)
    packed = np.frombuffer(bits, np.uint8).reshape(len(names), -1)
    return GeneMatrix(names, load_genomes(location, genomes), packed)


@lru_cache(maxsize=8)
def load_genomes(location: Location, digest: str) -> list[str]:
    return list(json.loads(location.get_object(digest)))


def branch_keys(tree: Tree) -> pa.Table:
    """For each node: how many tips are below it, and the first and last of their names."""
    starts, ends = tree.tip_ranges()
    names = sorted(tree.tip_names, key=str.encode)
    rank = {name: place for place, name in enumerate(names)}
    first = np.array([rank.get(name, len(names)) for name in tree.names], np.int32)
    last = np.where(first < len(names), first, -1)
    for node in range(len(first) - 1, 0, -1):
        above = tree.parent[node]
        first[above], last[above] = min(first[above], first[node]), max(last[above], last[node])
    first_tip, last_tip = (pa.DictionaryArray.from_arrays(its, names) for its in (first, last))
    return pa.table({"n_tips": ends - starts, "first_tip": first_tip, "last_tip": last_tip})


def tree_of(rows: pa.Table) -> Tree:
    """From a pangenome's rows of branch_events, in the order of `branch`."""
    names = np.where(rows["is_tip"].to_numpy(), rows["first_tip"].to_numpy(), "")
    lengths = np.r_[np.nan, rows["core"].to_numpy()]
    parent = np.r_[-1, rows["parent"].to_numpy()].astype(np.int64)
    return Tree(parent, lengths, np.full(len(parent), np.nan), ("", *names), rooted=True)


def clade_rows(rows: pa.Table, members: list[str]) -> pa.Table:
    """Those below the members' common ancestor, as a tree of their own. No members means all."""
    rows = rows.sort_by("branch")
    if not members:
        return rows
    (found,) = common_ancestors(tree := tree_of(rows), [members])
    assert found
    # A node's row is one before its number, and its subtree ends with its last tip.
    node, last = found.node, int(tree.tips[found.tips][-1])
    rows = rows.slice(node, last - node)
    for name in ("branch", "parent", "depth"):
        values = rows[name].to_numpy()
        origin = values.min() if name == "depth" else node
        rows = rows.set_column(rows.schema.get_field_index(name), name, pa.array(values - origin))
    return rows


def branches_of(rows: pa.Table) -> Branches:
    """In an order that does not depend on how the tree's file orders children."""
    rows = rows.sort_by([("first_tip", "ascending"), ("n_tips", "ascending")])
    return Branches(*(rows[name].to_numpy() for name in ("core", "depth", "is_tip", "events")))


def label_of(member: Mapping[str, Any]) -> str:
    """Of a member of a comparison."""
    pangenome, clade = member["pangenome"], member["clade"]
    return f"{pangenome}:{clade}" if clade else str(pangenome)


def units_fault(members: Sequence[Mapping[str, Any]]) -> str | None:
    """A tree in other units shows a different rate where there is none."""
    if len({member["pangenome"] for member in members}) < 2:
        return None
    if unknown := [member["pangenome"] for member in members if not member["units"]]:
        return (
            f"the units of the tree of {first_few(unknown)} are unknown; give them with "
            "`add pangenome NAME --units UNITS`"
        )
    examples = {member["units"]: member["pangenome"] for member in members}
    found = ", ".join(f"{name!r} in {units}" for units, name in examples.items())
    return f"trees in different units cannot be compared: {found}" if len(examples) > 1 else None
