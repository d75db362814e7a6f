"""A maximum-likelihood tree with support values, from VeryFastTree."""

from __future__ import annotations

import subprocess
import tempfile
from dataclasses import replace

from lake.errors import LakeError
from lake.formats.fasta import format_fasta
from lake.formats.trees import parse_tree
from lake.kernels.core_sites import CoreAlignment
from lake.kernels.phylogeny import Tree
from lake.kernels.sequences import decode

# More threads would make the search, and so the tree, vary between runs.
_OPTIONS = ("-nt", "-gtr", "-double-precision", "-threads", "1", "-seed", "1", "-quiet", "-nopr")


def build_tree(alignment: CoreAlignment) -> Tree:
    """Return an unrooted GTR+CAT tree with SH-like local supports."""
    from veryfasttree import VFT_BINARY  # Importing it probes the CPU, which takes a second.

    with tempfile.NamedTemporaryFile(suffix=".fasta") as file:
        # The builder sees numbers, so a genome's name can hold any character.
        for number, row in enumerate(alignment.alleles):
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
