"""Counting the fragments that have an insertion or a deletion at each site."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lake.kernels.reads import DELETION, EQUAL, INSERTION, KEPT, MATCH, SKIP, UNEQUAL, Alignments
from lake.kernels.sequences import Integers


def count_indels(
    indels: NDArray[np.int32], batch: Alignments, starts: Integers, ends: Integers
) -> None:
    """Add to [2, sites + 1]: the fragments with an indel that starts, and ends, before each site.

    An indel that both mates have counts once. Contigs are as for `count_fragments`.
    """
    rows = batch.rows.ravel()
    reads = np.flatnonzero((rows["fate"] == KEPT) & (rows["operations"] > 1))
    reads = reads[starts[rows["contig"][reads]] >= 0]
    sizes = rows["operations"][reads]
    firsts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    owners = np.repeat(reads, sizes)
    packed = batch.cigars[rows["cigar_at"][owners] + np.arange(len(owners)) - firsts]
    lengths, operations = np.divmod(packed.astype(np.int64), 16)
    steps = lengths * np.isin(operations, (MATCH, DELETION, SKIP, EQUAL, UNEQUAL))
    before = np.cumsum(steps) - steps
    contigs = rows["contig"][owners]
    sites = starts[contigs] + rows["start"][owners] + before - before[firsts]
    found = np.stack([owners // 2, *np.minimum([sites, sites + steps], ends[contigs])])
    _, first, last = np.unique(found[:, np.isin(operations, (INSERTION, DELETION))], axis=1)
    np.add.at(indels[0], first, 1)
    np.add.at(indels[1], last, 1)
