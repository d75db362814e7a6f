import numpy as np
import pytest

from lake.kernels.base_calls import BaseCallRules, Block, call_bases, differences
from lake.kernels.core_sites import CoreRules, align_core
from lake.kernels.sequences import Genome, N, decode, encode
from lake.kernels.simulation import mutate, random_genome

REFERENCE = Genome.from_contigs([("one", b"A" * 12), ("two", b"ANA")])


def calls(*blocks):
    aligned = [Block(contig, start, cigar, encode(bases)) for contig, start, cigar, bases in blocks]
    return decode(call_bases(REFERENCE, aligned, BaseCallRules()))


def test_unaligned_sites_have_no_call():
    assert calls((0, 2, [(3, 0)], b"ACA"), (1, 0, [(3, 0)], b"AGT")) == b"NNACANNNNNNNAGT"


def test_bases_near_an_indel_have_no_call():
    assert calls((0, 0, [(5, 0), (2, 1), (7, 0)], b"CCCCCTTGGGGGGG")) == b"CCNNNNNNGGGGNNN"
    assert calls((0, 0, [(4, 0), (2, 2), (6, 0)], b"CCCCGGGGGG")) == b"CNNNNNNNNGGGNNN"


def test_copies_must_agree_and_be_few():
    copies = [(0, 0, [(3, 0)], b"ACG"), (0, 0, [(3, 0)], b"ATG"), (0, 2, [(2, 0)], b"GT")]
    assert calls(*copies)[:4] == b"ANNT"


@pytest.mark.parametrize(("snvs", "uncalled"), [(15, []), (16, range(100, 236))])
def test_a_stretch_too_divergent_for_short_reads_has_no_calls(snvs, uncalled):
    assembly = np.zeros(1000, np.uint8)
    assembly[100 + 9 * np.arange(snvs)] = assembly[800] = 1
    reference = Genome.from_contigs([("c", b"A" * 1000)])
    found = call_bases(reference, [Block(0, 0, [(1000, 0)], assembly)], BaseCallRules())
    assert np.flatnonzero(found != assembly).tolist() == list(uncalled)


@pytest.mark.parametrize("seed", range(10))
def test_the_core_alignment_equals_the_filters_applied_to_a_full_matrix(seed):
    rng = np.random.default_rng(seed)
    letters = decode(random_genome(rng, 400))
    reference = Genome.from_contigs([("one", letters[:150]), ("two", b"NN" + letters[152:])])
    matrix = np.array([mutate(rng, encode(letters), 25) for _ in range(23)])
    for row in matrix:
        start = rng.integers(400)
        row[start : start + rng.integers(20)] = N
    matrix[3, :300], matrix[11, 100:220] = N, N
    genomes = {f"g{row}": differences(reference, codes) for row, codes in enumerate(matrix)}

    found = align_core(reference.codes, genomes, {}, CoreRules())

    assert set(found.left_out) == {"g3", "g11"}
    assert "same species" in found.left_out["g3"]
    assert "core sites" in found.left_out["g11"]
    kept = matrix[[int(name[1:]) for name in found.genomes]]
    core = (kept == N).mean(axis=0) <= 0.1
    variable = core & [len(set(column) - {N}) > 1 for column in kept.T]
    assert len(kept) == 21
    assert found.core_size == core.sum()
    assert found.sites.tolist() == np.flatnonzero(variable).tolist()
    assert np.array_equal(found.alleles, kept[:, variable])
