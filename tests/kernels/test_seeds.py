"""The seed search and the trimming, each against a plain statement of it."""

import re
from collections import defaultdict

import numpy as np
from cutadapt.qualtrim import quality_trim_index
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.libraries import awkward_genome
from lake.kernels.seeds import K, find_claims, index_seeds
from lake.kernels.sequences import Genome, decode, encode, reverse_complement
from lake.kernels.simulation import mutate, random_genome
from lake.kernels.trimming import ADAPTERS, Survey, survey, trim
from tests.batches import reads_of

CLEAN = Survey(np.zeros(len(ADAPTERS), bool), cropped=False, long=False, zero=33)


def other_strand(letters):
    return decode(reverse_complement(encode(letters)))


def seeds_in(letters):
    return [m.start() for m in re.finditer(rb"(?=[ACGT]{9}[AG][CT][ACGT]{9})", letters)]


def test_claims_are_the_exact_matches_in_each_group():
    rng = np.random.default_rng(0)
    shared = awkward_genome(rng, 24_000)
    texts = [decode(mutate(rng, shared, changes)) for changes in (0, 500, 20_000)]
    groups = [[text[:9000], text[9000:15_000] + b"N" + text[15_001:]] for text in texts]
    places = defaultdict(lambda: defaultdict(list))
    for number, contigs in enumerate(groups):
        for offset, contig in zip((0, 9000), contigs, strict=True):
            for at in seeds_in(contig):
                places[contig[at : at + K]][number].append((offset + at, False))
                if other_strand(contig[at : at + K]) != contig[at : at + K]:
                    places[other_strand(contig[at : at + K])][number].append((offset + at, True))
    # Every seed of reads this short is looked up.
    reads = [mutate(rng, shared[start:][:60], 1) for start in rng.integers(0, 23_900, 1500)]
    reads = [decode(reverse_complement(its) if rng.random() < 0.5 else its) for its in reads]

    expected = defaultdict(dict)
    for fragment, read in enumerate(reads):
        for at in seeds_in(read):
            for number, ((site, reverse), *repeats) in places[read[at : at + K]].items():
                found = (site + K - 1 + at if reverse else site - at), reverse
                place, agreeing, others = expected[number].get(fragment, (found, 0, 0))
                place = place if agreeing else found
                agrees = place == found and not repeats
                expected[number][fragment] = place, agreeing + agrees, others + (not agrees)

    index = index_seeds([Genome.from_contigs([("c", its) for its in group]) for group in groups])
    claims = find_claims(index, reads_of([[read.lower()] for read in reads]))
    found = {
        number: {
            fragment: ((origin, reverse), agreeing, others)
            for fragment, (origin, agreeing, others, reverse) in zip(
                its.fragments.tolist(), its.matches[:, 0].tolist(), strict=True
            )
        }
        for number, its in claims.items()
    }
    assert found == expected
    assert len(found[0]) + len(found[1]) > 2500
    assert sum(others > 0 for *_, others in found[0].values()) > 20


@given(st.text("#+/05I", min_size=1, max_size=80), st.integers(0, 25))
def test_poor_ends_are_those_that_cutadapt_cuts(marks, least):
    reads = reads_of([[(b"C" * len(marks), marks.encode())]])
    span = trim(reads, least, CLEAN).spans[0, 0]
    start, stop = quality_trim_index(marks, least, least)
    assert marks[span["poor_start"] : span["length"] - span["poor_end"]] == marks[start:stop]


def test_an_adapter_that_the_run_has_is_cut_despite_an_error():
    rng = np.random.default_rng(0)
    inserts = [decode(random_genome(rng, size)) for size in range(30, 130)]
    for number, adapter in enumerate(ADAPTERS.values()):
        seen = survey(reads_of([[insert + adapter] for insert in inserts]))
        assert np.flatnonzero(seen.adapters).tolist() == [number]
        flawed = [[insert + decode(mutate(rng, encode(adapter), 1)) + b"GG"] for insert in inserts]
        assert trim(reads_of(flawed), 15, seen).spans["length"][:, 0].tolist() == [*range(30, 130)]


def test_mates_in_a_tandem_repeat_are_not_cut():
    rng = np.random.default_rng(0)
    repeats = [mutate(rng, np.resize(encode(b"GGAAT"), 400), 20) for _ in range(300)]
    reads = reads_of(
        [[decode(its[:150]), decode(reverse_complement(its)[:150])] for its in repeats]
    )
    assert trim(reads, 15, CLEAN).spans["length"].mean() > 149.5
