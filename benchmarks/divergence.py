"""The paper's other benchmark: hold out a branch, and estimate where it left its sister's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

import lake
from benchmarks.mixtures import database_of, phlame_calls, write_bam, write_classifier
from benchmarks.species import Species
from benchmarks.trials import carried_shares
from lake.formats.trees import format_newick, parse_tree
from lake.kernels.phylogeny import prune

_DEPTH = 10


class Estimate(NamedTuple):
    """A tool that sees too little of a clade to give a divergence is taken to say 1."""

    truth: float
    lacking: float
    """The share of the markers that the genome truly lacks, which is all that reads can show."""
    ours: float
    theirs: float


def hold_out_branches(
    folder: Path,
    species: Species,
    genomes: Sequence[str],
    most: int,
    rng: Generator,
    scheduler: str,
) -> Iterator[Estimate]:
    """The truth is the sister's share of the joined branch, on the tree of all the genomes."""
    folder.mkdir()
    opened = lake.open(folder / "lake")
    opened.add_reference("species", species.reference, [species.genomes[g] for g in genomes])
    opened.refresh(scheduler=scheduler, progress=False)
    ((newick,),) = opened.sql("select newick from trees").fetchall()
    tree = parse_tree(newick, "the full tree")
    names, (starts, ends) = tree.tip_names, tree.tip_ranges()

    cases = []
    # As in the paper, the root's branches are not held out, since that would move the root.
    for node in np.flatnonzero((tree.parent > 0) & (tree.support >= 0.75)):
        if len(children := np.flatnonzero(tree.parent == node)) == 2:
            for held, sister in (children, children[::-1]):
                if ends[sister] - starts[sister] >= 3 and tree.length[[node, sister]].sum() >= 100:
                    cases.append((node, held, sister))
    for number in rng.permutation(len(cases))[:most]:
        node, held, sister = cases[number]
        gone, wanted = names[starts[held] : ends[held]], set(names[starts[sister] : ends[sister]])
        # Isolates that a given tree lacks are left out of the database.
        (folder / "tree.nwk").write_text(format_newick(prune(tree, set(names) - set(gone))))
        opened.add_reference("species", tree=folder / "tree.nwk")
        held_genome = str(rng.choice(gone))
        genome = species.genomes[held_genome]
        bam = write_bam(folder / "held.bam", species.reference, {genome: _DEPTH}, int(number) + 1)
        opened.add_samples("held", bam)
        if failed := opened.refresh(scheduler=scheduler, progress=False).failed:
            raise RuntimeError(failed)
        database = database_of(opened)
        for clade in (name for name, its in database.items() if set(its.members) == wanted):
            ours = dict(opened.sql("select clade, divergence from clade_calls").fetchall())[clade]
            classifier = write_classifier(folder / "db.classifier", database, [clade])
            _, theirs = phlame_calls(bam, classifier, species.reference)[clade]
            truth = tree.length[sister] / tree.length[[node, sister]].sum()
            lacking = (
                1
                - carried_shares(
                    species, held_genome, {clade: database[clade]._replace(parent=None)}
                )[clade]
            )
            yield Estimate(truth, lacking, 1 if ours is None else ours, 1 if theirs < 0 else theirs)
