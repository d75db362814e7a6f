"""Matching the clades that a user has given, by name or by genomes, to a reference's own."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from lake.errors import InputError, first_few
from lake.formats.trees import parse_tree
from lake.kernels.phylogeny import Tree, common_ancestors
from lake.store.location import Location

NAMES = ""
"""In place of a level's name, for labels that belong to no level."""

Given = Sequence[Mapping[str, Any]]
"""Records of the table given_clades."""
Intended = Mapping[str, frozenset[str] | InputError]


def intended_members(given: Given, listed: Mapping[str, set[str]], tree: Tree | None) -> Intended:
    """For each label that is given by genomes: all that its clade must hold, or why there is none.

    On a tree, that includes the unlisted genomes among them. `listed` has each file's genomes.
    """
    records = [record for record in given if record["genomes"]]
    if tree is None:
        return {record["label"]: frozenset(record["genomes"]) for record in records}
    found: dict[str, frozenset[str] | InputError] = {}
    tips = tree.tip_names
    joined = common_ancestors(tree, [r["genomes"] for r in records])
    for record, match in zip(records, joined, strict=True):
        label, below = record["label"], frozenset(tips[match.tips] if match else ())
        if not below:
            found[label] = InputError(f"none of the genomes of {label!r} is in the tree")
        elif others := (listed[record["listed"]] & below) - set(record["genomes"]):
            found[label] = InputError(
                f"the genomes of {label!r} are not a clade: the smallest that holds them also "
                f"holds {first_few(sorted(others))}"
            )
        else:
            found[label] = below
    return found


def stored_tree(records: Sequence[Mapping[str, Any]]) -> Tree | None:
    """From a reference's rows of the table trees, of which there is one or none."""
    return next((parse_tree(r["newick"], "the stored tree") for r in records if r["newick"]), None)


def listed_genomes(location: Location, given: Given) -> dict[str, set[str]]:
    digests = {record["listed"] for record in given} - {None}
    return {digest: set(json.loads(location.get_object(digest))) for digest in digests}


def members_by_clade(records: Sequence[Mapping[str, str]]) -> dict[str, frozenset[str]]:
    members = defaultdict(set)
    for record in records:
        members[record["clade"]].add(record["genome"])
    return {clade: frozenset(genomes) for clade, genomes in members.items()}


def match_clades(
    given: Given,
    intended: Intended,
    members: Mapping[str, frozenset[str]],
) -> dict[str, str]:
    """The clade of each label. Those of a level must be disjoint."""
    by_members = {genomes: clade for clade, genomes in members.items()}
    clades = {}
    for record in given:
        label = record["label"]
        if isinstance(genomes := intended.get(label), InputError):
            raise genomes
        if genomes is None and record["clade"] not in members:
            others = first_few(sorted(members)) or "none"
            raise InputError(f"no clade is named {record['clade']!r}; there are {others}")
        if genomes is not None and genomes not in by_members:
            raise InputError(
                f"the genomes of {label!r} are no clade of the database: too few alleles are in "
                "all of them and in no other genome"
            )
        clades[label] = record["clade"] if genomes is None else by_members[genomes]

    owners: dict[str, str] = {}
    for record in given:
        label = record["label"]
        # Names may nest, so only a clade itself is taken by its label.
        for taken in [clades[label]] if record["level"] == NAMES else members[clades[label]]:
            if (other := owners.setdefault(taken, label)) != label:
                rule = "a clade has one name" if record["level"] == NAMES else "a level's may not"
                raise InputError(f"the clades of {other!r} and {label!r} overlap, and {rule}")
    return clades
