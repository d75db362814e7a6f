"""Newick and NEXUS."""

from __future__ import annotations

import io
import math
import re
import sys
from typing import IO, Any

import dendropy
import numpy as np
from dendropy.dataio.newickreader import NewickReader
from dendropy.dataio.nexusprocessing import NexusTokenizer
from dendropy.dataio.nexusreader import NexusReader

from lake.errors import InputError, first_few, repeats
from lake.formats import sources
from lake.kernels.phylogeny import Tree

MAX_BYTES = 100 * 10**6
MAX_INTERNAL_NODES, MAX_TIPS = 200_000, 500_000

_NUMBER = r"\d*\.?\d+(?:[eE][-+]?\d+)?"
# The last of IQ-TREE's "SH-aLRT/UFBoot", or a BEAST or MrBayes annotation.
_SUPPORT_LABEL = re.compile(rf"(?:.*/)?({_NUMBER})")
_SUPPORT_COMMENT = re.compile(rf"[&,](?:posterior|prob|label|support)=\"?({_NUMBER})")


def read_tree_text(uri: str) -> str:
    return sources.read_text(uri, MAX_BYTES)


def parse_tree(text: str, source: str) -> Tree:
    """Parse a file of one tree. It is rooted if its root has two children, or it says so.

    >>> tree = parse_tree("((a_1:1,'b c':2)95:3,d:4,e:5);", "example")
    >>> tree.tip_names, tree.support[1], tree.rooted
    (['a_1', 'b c', 'd', 'e'], np.float64(0.95), False)
    """
    parsed = _parse(text.strip(), source)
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


class _Taxa(dendropy.TaxonNamespace):  # type: ignore[misc]
    """DendroPy's own searches all taxa for each line of a TRANSLATE table."""

    def __init__(self) -> None:
        super().__init__(is_case_sensitive=True)
        self._by_label: dict[str, dendropy.Taxon] = {}

    def new_taxon(self, label: str) -> dendropy.Taxon:
        self._by_label[label] = super().new_taxon(label)
        return self._by_label[label]

    def require_taxon(self, label: str) -> dendropy.Taxon:
        return self._by_label[label] if label in self._by_label else self.new_taxon(label)


class _Tokens(NexusTokenizer):  # type: ignore[misc]
    """In a file that was cut short, DendroPy would ask for the next token for ever."""

    _past_the_end = 0

    def __next__(self) -> Any:
        self._past_the_end += self.is_eof()
        if self._past_the_end > 100:
            raise ValueError("it ends within a block; is it cut short?")
        return super().__next__()


class _NexusReader(NexusReader):  # type: ignore[misc]
    def create_tokenizer(self, stream: IO[str], **options: Any) -> _Tokens:
        self._nexus_tokenizer = _Tokens(stream, **options)
        return self._nexus_tokenizer


def _parse(text: str, source: str) -> dendropy.Tree:
    internal_nodes = text.count("(")
    if internal_nodes > MAX_INTERNAL_NODES:
        raise InputError(f"{source}: more than the limit of {MAX_INTERNAL_NODES:,} internal nodes")
    if not internal_nodes:
        raise InputError(f"{source}: not a Newick or NEXUS tree")
    nexus = text[:6].upper() == "#NEXUS"
    # A comma follows each tip, and in NEXUS each translation too. Comments have their own.
    if re.sub(r"\[[^][]*]", "", text).count(",") > MAX_TIPS * (1 + nexus):
        raise InputError(f"{source}: more than the limit of {MAX_TIPS:,} tips")
    # DendroPy recurses once for each level of the tree.
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(usual_limit + internal_nodes)
    reader = (_NexusReader if nexus else NewickReader)(
        case_sensitive_taxon_labels=True,
        preserve_underscores=True,
        extract_comment_metadata=False,
        # Only NEXUS needs taxa, to translate numbers. Plain labels are faster.
        suppress_leaf_node_taxa=not nexus,
    )
    try:
        stream, taxa = io.StringIO(text if text.endswith(";") else text + ";"), _Taxa()
        lists = reader.read_tree_lists(stream, lambda label: taxa, dendropy.TreeList)
        trees = [tree for its in lists for tree in its]
    except TypeError as error:
        raise InputError(f"{source}: not a NEXUS tree: is its DIMENSIONS line missing?") from error
    except (dendropy.utility.error.DataParseError, ValueError) as error:
        cause = getattr(error, "message", str(error)).splitlines()[0]
        raise InputError(f"{source}: not a Newick or NEXUS tree: {cause}") from error
    finally:
        sys.setrecursionlimit(usual_limit)
    if len(trees) != 1:
        raise InputError(f"{source}: has {len(trees)} trees; give a file with one")
    return trees[0]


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
