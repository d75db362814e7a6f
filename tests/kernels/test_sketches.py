import mappy
import numpy as np
import pytest

from lake.formats.fasta import read_fasta
from lake.kernels.sequences import Genome, N, decode, encode, reverse_complement
from lake.kernels.simulation import mutate, random_genome
from lake.kernels.sketches import SIZE, K, identity, sketch


def split_mix(value):
    value = (value + 0x9E3779B97F4A7C15) % 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def plain_sketch(codes):
    text = decode(codes).decode()
    digits, complement = str.maketrans("ACGT", "0123"), str.maketrans("ACGT", "3210")
    kmers = {text[start : start + K] for start in range(len(text) - K + 1)}
    canonical = {
        min(kmer.translate(digits), kmer.translate(complement)[::-1])
        for kmer in kmers
        if "N" not in kmer
    }
    return sorted({split_mix(int(kmer, 4)) >> 1 for kmer in canonical})[:SIZE]


def skewed_genome(rng, length, at_percent):
    return encode(b"AT" * at_percent + b"CG" * (100 - at_percent))[
        rng.integers(0, 200, length, np.uint8)
    ]


@pytest.mark.parametrize("length", [0, K - 1, K, 3000, 140_000])
def test_a_sketch_is_the_smallest_hashes_of_canonical_kmers(length):
    assert split_mix(0) == 0xE220A8397B1DCDAF
    rng = np.random.default_rng(length)
    codes = random_genome(rng, length)
    codes[rng.random(length) < 0.005] = N
    found = sketch(codes)
    assert found.dtype == np.int64
    assert found.tolist() == plain_sketch(codes)


def test_no_kmer_is_lost_between_chunks():
    island = random_genome(np.random.default_rng(0), 200)
    codes = np.concatenate([np.full(2**16 - 100, N, np.uint8), island])
    assert sketch(codes).tolist() == plain_sketch(island)


def test_strand_and_repeats_do_not_matter():
    genome = random_genome(np.random.default_rng(1), 100_000)
    assert np.array_equal(sketch(genome), sketch(reverse_complement(genome)))
    assert identity(sketch(genome), sketch(np.tile(genome, 3))) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("length", [20_000, 1_000_000])
@pytest.mark.parametrize("truth", [0.8, 0.85, 0.9, 0.95, 0.99])
def test_identity_of_mutated_genomes(length, truth):
    rng = np.random.default_rng(2)
    genome = random_genome(rng, length)
    relative = reverse_complement(mutate(rng, genome, round(length * (1 - truth))))
    assert identity(sketch(genome), sketch(relative)) == pytest.approx(truth, abs=(1 - truth) / 10)


@pytest.mark.parametrize(
    ("small", "large", "truth"),
    [(1_000_000, 5_000_000, 0.85), (20_000, 200_000, 0.85), (100_000, 15_000_000, 0.97)],
)
def test_a_small_genome_is_found_in_a_large_one(small, large, truth):
    rng = np.random.default_rng(3)
    genome = random_genome(rng, large)
    one, other = sketch(genome), sketch(mutate(rng, genome[:small], round(small * (1 - truth))))
    assert identity(one, other) == identity(other, one) == pytest.approx(truth, abs=0.025)


@pytest.mark.parametrize(("at_percent", "length"), [(50, 5e6), (75, 15e6), (80, 5e6), (28, 10e6)])
def test_unrelated_genomes_have_no_identity(at_percent, length):
    rng = np.random.default_rng(4)
    large = sketch(skewed_genome(rng, int(length), at_percent))
    for size in (20_000, 500_000, int(length)):
        assert identity(large, sketch(skewed_genome(rng, size, at_percent))) == 0


def test_an_empty_sketch_matches_nothing():
    empty = sketch(np.full(100, N, np.uint8))
    assert identity(empty, empty) == 0
    assert identity(empty, sketch(random_genome(np.random.default_rng(5), 10_000))) == 0


def test_real_genomes_agree_with_their_alignment(data):
    def read(path):
        return Genome.from_contigs(read_fasta(str(data / "strains" / path))).codes

    reference = read("reference.fasta.gz")
    aligner = mappy.Aligner(seq=decode(reference).decode(), preset="asm20")
    for accession in ("GCF_000093005", "GCF_000092665", "GCF_000318825"):
        genome = read(f"genomes/{accession}.fna.gz")
        hits = [hit for hit in aligner.map(decode(genome).decode()) if hit.is_primary]
        aligned = sum(length for hit in hits for length, operation in hit.cigar if operation == 0)
        truth = sum(hit.mlen for hit in hits) / aligned
        assert identity(sketch(reference), sketch(genome)) == pytest.approx(truth, abs=0.002)
    assert identity(sketch(reference), sketch(reference[::-1].copy())) == 0
