"""DendroPy's Newick and NEXUS readers, held to limits and to linear time."""

from __future__ import annotations

import io
import re
import sys
from functools import partial
from typing import IO, Any

import dendropy
from dendropy.dataio.newickreader import NewickReader
from dendropy.dataio.nexusprocessing import NexusTokenizer
from dendropy.dataio.nexusreader import NexusReader

from lake.errors import InputError

MAX_INTERNAL_NODES, MAX_TIPS = 200_000, 500_000


class _Node(dendropy.Node):  # type: ignore[misc]
    """DendroPy's own searches a node's children for each new one."""

    def add_child(self, node: _Node) -> _Node:
        node._parent_node = self
        self._child_nodes.append(node)
        return node


class _Tree(dendropy.Tree):  # type: ignore[misc]
    node_factory = _Node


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


def parse_nodes(text: str, source: str) -> dendropy.Tree:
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
        lists = reader.read_tree_lists(
            stream, lambda label: taxa, partial(dendropy.TreeList, tree_type=_Tree)
        )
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
