"""A reference's markers and the nesting of its clades, as the clade models read them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lake.kernels.sequences import Codes, Integers
from lake.kernels.tree_posterior import Nesting


class Barcode(NamedTuple):
    """One clade, in a list that has parents first."""

    name: str
    parent: int | None
    """The place in the list of the smallest clade around it."""
    members: tuple[str, ...]
    sites: Integers
    """Sorted."""
    alleles: Codes


@dataclass(frozen=True)
class Barcodes:
    clades: Sequence[Barcode]
    nesting: Nesting
    sites: Integers
    """The distinct sites of all clades, sorted."""
    reference: Codes
    """The reference's allele at each of `sites`."""
    places: Sequence[Integers]
    """Where each clade's markers are in `sites`."""
    sharing: Integers
    """How many clades each of `sites` marks."""

    @classmethod
    def gather(cls, clades: Sequence[Barcode], genomes: int, reference: Codes) -> Barcodes:
        """`genomes` counts all the isolates, those in no clade included."""
        sites, sharing = np.unique(np.concatenate([c.sites for c in clades]), return_counts=True)
        places = [np.searchsorted(sites, clade.sites) for clade in clades]
        parent = np.array([-1 if clade.parent is None else clade.parent for clade in clades])
        sizes = np.array([len(clade.members) for clade in clades])
        own = np.append(sizes, genomes)
        np.subtract.at(own, parent, sizes)
        shared = np.array([np.mean(sharing[its_places] > 1) for its_places in places])
        nesting = Nesting(parent, own > 0, (parent < 0) & (shared > 0.5))
        return cls(clades, nesting, sites, reference[sites], places, sharing)
