"""Calling genes with Prodigal, and finding their domains with HMMER."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

_TABLE: Final = 11
_FEWEST_BASES_TO_TRAIN = 100_000
_LONGEST_PROTEIN = 100_000
"""HMMER's limit."""


def call_proteins(contigs: Sequence[bytes]) -> Iterator[str]:
    """A genome that is too short to train on gets Prodigal's ready-made models."""
    import pyrodigal

    if sum(map(len, contigs)) >= _FEWEST_BASES_TO_TRAIN:
        finder = pyrodigal.GeneFinder()
        finder.train(*contigs, translation_table=_TABLE)
    else:
        models = [
            its
            for its in pyrodigal.METAGENOMIC_BINS
            if its.training_info.translation_table == _TABLE
        ]
        finder = pyrodigal.GeneFinder(meta=True, metagenomic_bins=pyrodigal.MetagenomicBins(models))
    for contig in contigs:
        yield from (gene.translate(include_stop=False) for gene in finder.find_genes(contig))


def find_domains(
    profiles: Iterable[HMM[Any]], proteins: Sequence[str]
) -> Iterator[tuple[HMM[Any], Counter[int]]]:
    """Each profile, and its hits in each protein. Gathering thresholds are scores, so unlike
    E-values they do not depend on which proteins are searched together."""
    from pyhmmer import easel, plan7

    alphabet = easel.Alphabet.amino()
    texts = (
        easel.TextSequence(name=str(n), sequence=its[:_LONGEST_PROTEIN])
        for n, its in enumerate(proteins)
    )
    targets = easel.DigitalSequenceBlock(alphabet, (text.digitize(alphabet) for text in texts))
    pipeline = plan7.Pipeline(alphabet, bit_cutoffs="gathering")
    for profile in profiles:
        hits = pipeline.search_hmm(profile, targets).included
        yield profile, +Counter({int(hit.name): len(hit.domains.included) for hit in hits})
        pipeline.clear()
