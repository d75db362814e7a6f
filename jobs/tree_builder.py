"""A maximum-likelihood tree with support values, from VeryFastTree."""

from __future__ import annotations

import subprocess
import tempfile
from dataclasses import replace

import numpy as np

from lake.errors import LakeError
from lake.formats.fasta import format_fasta
from lake.formats.trees import parse_tree
from lake.kernels.core_sites import CoreAlignment
from lake.kernels.phylogeny import Tree
from lake.kernels.sequences import Codes, N, decode

# More threads would make the search, and so the tree, vary between runs.
_OPTIONS = ("-nt", "-gtr", "-double-precision", "-threads", "1", "-seed", "1", "-quiet", "-nopr")
_MOST_CELLS, _FEWEST_SITES = 10_000_000, 5000


def build_tree(alignment: CoreAlignment) -> Tree:
    """Return an unrooted GTR+CAT tree with SH-like local supports."""
    from veryfasttree import VFT_BINARY  # Importing it probes the CPU, which takes a second.

    with tempfile.NamedTemporaryFile(suffix=".fasta") as file:
        # The builder sees numbers, so a genome's name can hold any character.
        for number, row in enumerate(_within_budget(alignment.alleles)):
            file.write(format_fasta([(str(number), decode(row).replace(b"N", b"-"))]))
        file.flush()
        process = subprocess.run(
            [str(VFT_BINARY), *_OPTIONS, file.name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    if process.returncode:
        raise LakeError(f"VeryFastTree exited with {process.returncode}: {process.stderr[-300:]}")
    tree = parse_tree(process.stdout, "VeryFastTree's output")
    names = tuple(name and alignment.genomes[int(name)] for name in tree.names)
    return replace(tree, names=names, rooted=False)


def _within_budget(alleles: Codes) -> Codes:
    """Thin a large alignment, since the builder's memory and time follow genomes times sites.

    Sites that can group genomes come first, and are taken evenly along the reference. Branch
    lengths and markers still come from every site.
    """
    wanted = max(_MOST_CELLS // len(alleles), _FEWEST_SITES)
    if alleles.shape[1] <= wanted:
        return alleles
    once, twice = np.zeros((2, alleles.shape[1]), np.uint8)
    for row in alleles:
        bits = (1 << row) & ~np.uint8(1 << N)
        twice |= once & bits
        once |= bits
    informative = np.bitwise_count(twice) > 1
    chosen: list[int] = []
    for columns in (np.flatnonzero(informative), np.flatnonzero(~informative)):
        count = min(wanted - len(chosen), len(columns))
        chosen += columns[np.arange(count) * len(columns) // max(count, 1)].tolist()
    return alleles[:, np.sort(chosen)]
