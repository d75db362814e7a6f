"""Newick and NEXUS."""

from __future__ import annotations

import math
import re

import dendropy
import numpy as np

from lake.errors import InputError, first_few, repeats
from lake.formats import texts
from lake.formats.tree_syntax import parse_nodes
from lake.kernels.phylogeny import Tree

MAX_BYTES = 100 * 10**6

_NUMBER = r"\d*\.?\d+(?:[eE][-+]?\d+)?"
# The last of IQ-TREE's "SH-aLRT/UFBoot", or a BEAST or MrBayes annotation.
_SUPPORT_LABEL = re.compile(rf"(?:.*/)?({_NUMBER})")
_SUPPORT_COMMENT = re.compile(rf"[&,](?:posterior|prob|label|support)=\"?({_NUMBER})")


def read_tree_text(uri: str) -> str:
    return texts.read_text(uri, MAX_BYTES)


def parse_tree(text: str, source: str) -> Tree:
    """Parse a file of one tree. It is rooted if its root has two children, or it says so.

    >>> tree = parse_tree("((a_1:1,'b c':2)95:3,d:4,e:5);", "example")
    >>> tree.tip_names, tree.support[1], tree.rooted
    (['a_1', 'b c', 'd', 'e'], np.float64(0.95), False)
    """
    parsed = parse_nodes(text.strip(), source)
    nodes = list(parsed.preorder_node_iter())
    place = {id(node): index for index, node in enumerate(nodes)}
    names = tuple(_name(node) if node.is_leaf() else "" for node in nodes)
    tips = [name for name, node in zip(names, nodes, strict=True) if node.is_leaf()]
    if "" in tips:
        raise InputError(f"{source}: a tip has no name")
    if repeated := repeats(tips):
        raise InputError(f"{source}: more than one tip is named {first_few(repeated)}")

    support = np.array([_support(node) for node in nodes])
    # Probabilities, percentages, or counts out of 1,000 replicates.
    highest = np.nanmax(support, initial=0)
    support /= next((scale for scale in (1, 100, 1000) if highest <= scale), np.nan)
    two_sided = len(parsed.seed_node.child_nodes()) == 2
    return Tree(
        np.array([place.get(id(node.parent_node), -1) for node in nodes]),
        np.array([node.edge.length for node in nodes], float),
        support,
        names,
        rooted=two_sided if parsed.is_rooted is None else parsed.is_rooted,
    )


def _name(node: dendropy.Node) -> str:
    return str((node.taxon.label if node.taxon else node.label) or "")


def _support(node: dendropy.Node) -> float:
    if node.is_leaf():
        return math.nan
    found = _SUPPORT_LABEL.fullmatch(node.label or "")
    found = found or _SUPPORT_COMMENT.search(",".join(node.comments))
    return float(found[1]) if found else math.nan


def format_newick(tree: Tree) -> str:
    """
    >>> format_newick(parse_tree("((a:1,'it''s':2)95:3,d:4);", "example"))
    "((a:1,'it''s':2)0.95:3,d:4);"
    """
    parts: list[str] = []
    open_nodes: list[int] = []

    def branch(node: int) -> str:
        return "" if math.isnan(tree.length[node]) else f":{tree.length[node]:.10g}"

    def close() -> None:
        node = open_nodes.pop()
        support = "" if math.isnan(tree.support[node]) else f"{tree.support[node]:g}"
        parts.append(f"){support}{branch(node)}")

    for node, name in enumerate(tree.names):
        while open_nodes and open_nodes[-1] != tree.parent[node]:
            close()
        if tree.parent[node] != node - 1:
            parts.append(",")
        if name:
            plain = re.fullmatch(r"[A-Za-z0-9_.#|-]+", name)
            parts.append((name if plain else "'" + name.replace("'", "''") + "'") + branch(node))
        else:
            parts.append("(")
            open_nodes.append(node)
    while open_nodes:
        close()
    return "".join(parts) + ";"
