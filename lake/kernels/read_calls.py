"""Base calls on a reference from the reads of one isolate, by the paper's filters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from lake.kernels.ranges import Share
from lake.kernels.sequences import Codes, N
from lake.kernels.tallies import Counts

_BASE_QUALITY, _PRIOR_AGAINST_MIXTURE = 30, 30


@dataclass(frozen=True)
class ReadCallRules:
    min_strand_depth: int = 3
    min_frequency: Share = 0.85
    """Of the commonest allele."""
    min_purity: float = 30
    """Phred-scaled odds of one allele against an even mixture of two: samtools' FQ, negated."""
    max_indel_share: Share = 0.33
    indel_margin: Annotated[int, (0, 1000)] = 3
    """A site has no call if too many reads have an indel this close."""
    max_copies: float = 2
    """A site is a repeat if it is this many times as deep as the median site."""


def call_from_reads(counts: Counts, indels: NDArray[np.int32], rules: ReadCallRules) -> Codes:
    """The commonest allele at each site, or N.

    `indels` is [2, sites + 1]: how many reads have an indel that starts, and one that ends, before
    each site. An insertion starts and ends at once.

    >>> counts = np.array([[[0, 5, 0, 0]] * 2, [[0, 9, 0, 0], [0, 2, 0, 0]], [[5, 2, 0, 0]] * 2])
    >>> call_from_reads(counts, np.zeros((2, 4), np.int32), ReadCallRules())
    array([1, 4, 4], dtype=uint8)
    """
    alleles = counts.sum(axis=1, dtype=np.int32)
    depths, commonest = alleles.sum(axis=1, dtype=np.int32), alleles.max(axis=1)
    # Each read is half as likely from a mixture, and each other base is an error unless it is one.
    purity = _PRIOR_AGAINST_MIXTURE + 3 * depths - _BASE_QUALITY * (depths - commonest)
    (started, ended), margin = indels.cumsum(axis=1, dtype=np.int32), rules.indel_margin
    deleted = (started - ended)[:-1]
    started_ahead = np.pad(started, (0, margin), "edge")[margin:-1]
    nearby = started_ahead - np.pad(ended, (margin, 0))[: -margin - 1]
    sound = (
        (counts.sum(axis=2, dtype=np.int32).min(axis=1) >= rules.min_strand_depth)
        & (commonest >= np.maximum(rules.min_frequency * depths, 1))
        & (purity >= rules.min_purity)
        & (nearby <= rules.max_indel_share * (depths + deleted))
    )
    return np.where(sound, alleles.argmax(axis=1).astype(np.uint8), np.uint8(N))


def repeated_sites(depths: NDArray[np.int32], rules: ReadCallRules) -> NDArray[np.bool_]:
    """Against the median of the covered sites, since an isolate lacks parts of the reference."""
    covered = depths[depths > 0]
    return depths > rules.max_copies * (float(np.median(covered)) if len(covered) else 0)
