"""PHLAME's level and clade files: a genome and a label on each line, and -1 for no label."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from lake.errors import InputError, first_few
from lake.formats.cell_types import composed, folded, is_missing
from lake.formats.isolate_sheets import GENOME_HEADINGS, genome_name
from lake.formats.sheets import read_pairs

_NO_LABEL = ("-1", "-1.0", "-1,0", "'-1")
_LABEL_HEADINGS = ("label", "clade", "cladeid")


def read_labels(uri: str, genomes: Collection[str]) -> tuple[dict[str, list[str]], list[str]]:
    """Each label's genomes, and all that are listed. A genome can have several labels."""
    roles = {"genome": GENOME_HEADINGS, "label": _LABEL_HEADINGS}
    rows = [row[1:] for row in read_pairs(uri, roles, genomes)]
    if not any(first in genomes for first, _ in rows) and all(last in genomes for _, last in rows):
        rows = [(last, first) for first, last in rows]

    labelled, listed, unknown = defaultdict(set), set(), []
    for given, label in rows:
        genome = given if given in genomes else genome_name(given)
        if genome not in genomes:
            unknown.append(given)
        listed.add(genome)
        if label not in _NO_LABEL and not is_missing(label):
            labelled[composed(label)].add(genome)
    if unknown:
        raise InputError(
            f"{uri}: the reference has no genome named {first_few(unknown, 3)}. Each line is a "
            f"genome, such as {first_few(sorted(genomes)[:1]) or 'one added first'}, then its label"
        )
    if not labelled:
        raise InputError(f"{uri}: no genome has a label")
    spellings: dict[str, str] = {}
    for label in labelled:
        if (other := spellings.setdefault(folded(label), label)) != label:
            raise InputError(
                f"{uri}: {other!r} and {label!r} could be one label or two; spell them the same, "
                "or less alike"
            )
    return {label: sorted(labelled[label]) for label in sorted(labelled)}, sorted(listed)
