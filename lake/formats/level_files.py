"""PHLAME's level and clade files: a genome and a label on each line, and -1 for no label."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from lake.errors import InputError, first_few
from lake.formats.cell_types import is_missing
from lake.formats.isolate_sheets import GENOME_HEADINGS, genome_name
from lake.formats.sheets import read_pairs

_NO_LABEL = ("-1", "-1.0", "-1,0", "'-1")


def read_labels(uri: str, genomes: Collection[str]) -> tuple[dict[str, list[str]], list[str]]:
    """Each label's genomes, and all that are listed. A genome can have several labels."""
    labelled, listed, unknown = defaultdict(set), set(), []
    for _, given, label in read_pairs(uri, [h for h in GENOME_HEADINGS if h not in genomes]):
        genome = given if given in genomes else genome_name(given)
        if genome not in genomes:
            unknown.append(given)
        listed.add(genome)
        if label not in _NO_LABEL and not is_missing(label):
            labelled[label].add(genome)
    if unknown:
        raise InputError(
            f"{uri}: the reference has no genome named {first_few(unknown, 3)}. Each line is a "
            f"genome, such as {first_few(sorted(genomes)[:1]) or 'one added first'}, then its label"
        )
    if not labelled:
        raise InputError(f"{uri}: no genome has a label")
    return {label: sorted(labelled[label]) for label in sorted(labelled)}, sorted(listed)
