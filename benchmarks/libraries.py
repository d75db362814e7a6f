"""Simulated references, strains and sequencing libraries, with the faults of real ones."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from xopen import xopen

from lake.formats.fasta import Contigs
from lake.kernels.sequences import LETTERS, Codes, Integers, N, decode, encode, reverse_complement
from lake.kernels.simulation import mutate, random_genome

TRUSEQ = (b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC", b"AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGT")
NEXTERA = (b"CTGTCTCTTATACACATCTCCGAGCCCACGAGAC", b"CTGTCTCTTATACACATCTGACGCTGCCGACGA")
_BINS = np.array([37, 25, 11, 2], np.uint8)
_ERROR_RATES = np.minimum(10 ** (np.arange(256) / -10), 0.75).astype(np.float32)


class Library(NamedTuple):
    bases: Codes
    """[pairs, 2, read length]"""
    qualities: Codes
    sizes: Integers
    """[pairs] Each fragment's length. What a read has beyond it is adapter."""

    def pick(self, pairs: Integers) -> Library:
        return Library(self.bases[pairs], self.qualities[pairs], self.sizes[pairs])


def mix(rng: Generator, libraries: Sequence[Library]) -> Library:
    joined = Library(*map(np.concatenate, zip(*libraries, strict=True)))
    return joined.pick(rng.permutation(len(joined.sizes)))


def awkward_genome(rng: Generator, length: int) -> Codes:
    """A tenth of it is repeats: exact and diverged, direct and inverted, tandem and simple."""
    codes = random_genome(rng, length)
    for _ in range(length // 12_000):
        size = int(rng.integers(50, 1200))
        source, target, simple = rng.integers(0, length - size, 3)
        copy = mutate(rng, codes[source : source + size], int(size * rng.choice([0, 0.01, 0.05])))
        codes[target : target + size] = reverse_complement(copy) if rng.random() < 0.5 else copy
        unit = random_genome(rng, rng.choice([1, 2, 3, 7, 30]))
        codes[simple : simple + size // 10] = np.resize(unit, size // 10)
    return codes


def as_reference(rng: Generator, codes: Codes, contigs: int = 3) -> Contigs:
    """The genome as it may be deposited: in pieces, with gaps, ambiguity codes and lower case."""
    letters = LETTERS[codes]
    letters[rng.integers(0, len(codes), len(codes) // 5000)] = ord("R")
    for start in rng.integers(0, len(codes), len(codes) // 30_000 + 1):
        letters[start : start + rng.integers(1, 100)] = ord("N")
    for start in rng.integers(0, len(codes), len(codes) // 10_000 + 1):
        letters[start : start + 1000] |= 32
    parts = np.array_split(letters, contigs)
    return [(f"contig{number}", part.tobytes()) for number, part in enumerate(parts)]


def diverge(rng: Generator, codes: Codes, share: float) -> tuple[Codes, Integers]:
    """A strain with SNVs at that share of the sites, and a tenth as many indels; and the SNVs."""
    strain = mutate(rng, codes, round(share * len(codes)))
    sites = np.flatnonzero(strain != codes)
    pieces = np.split(strain, np.sort(rng.integers(0, len(codes), len(sites) // 10)))
    for number, size in enumerate(rng.geometric(0.4, len(pieces) - 1), 1):
        inserted = np.concatenate([random_genome(rng, size), pieces[number]])
        pieces[number] = inserted if rng.random() < 0.5 else pieces[number][size:]
    return np.concatenate(pieces), sites


def sequence(
    rng: Generator,
    genome: Codes,
    pairs: int,
    length: int = 150,
    insert: tuple[float, float] = (350, 80),
    adapters: tuple[bytes, bytes] = TRUSEQ,
) -> Library:
    """Four-bin qualities that fall along the read and that give the errors. 2% have a dead end."""
    sizes = rng.normal(*insert, pairs).round().astype(int).clip(30, len(genome))
    starts = rng.integers(0, len(genome) - sizes + 1)
    along = np.arange(length)
    bases = np.empty((pairs, 2, length), np.uint8)
    for mate, first in enumerate((starts, len(genome) - starts - sizes)):
        strand = np.pad(reverse_complement(genome) if mate else genome, (0, length))
        bases[:, mate] = np.lib.stride_tricks.sliding_window_view(strand, length)[first]
    swapped = rng.random(pairs) < 0.5
    bases[swapped] = bases[swapped, ::-1]
    short = np.flatnonzero(sizes < length)
    beyond = along - sizes[short, None]
    for mate, adapter in enumerate(adapters):
        tail = encode(adapter.ljust(length, b"G"))
        bases[short, mate] = np.where(beyond < 0, bases[short, mate], tail[beyond])

    draws = rng.random(bases.shape, np.float32) / (0.6 + 0.8 * along / length).astype(np.float32)
    bins = (draws < 0.07).astype(np.uint8) + (draws < 0.025)
    dead = np.where(rng.random((pairs, 2)) < 0.02, rng.integers(0, length, (pairs, 2)), length)
    bins[along >= dead[..., None]] = len(_BINS) - 1
    qualities = _BINS[bins]
    wrong = rng.random(bases.shape, np.float32) < _ERROR_RATES[qualities]
    bases[wrong] = (bases[wrong] + rng.integers(1, 4, np.count_nonzero(wrong))) % 4
    unread = rng.integers(0, bases.size, bases.size // 5000)
    bases.ravel()[unread], qualities.ravel()[unread] = N, _BINS[-1]
    return Library(bases, qualities, sizes)


def fastq_text(library: Library, mate: int, first: int = 0, cut: bool = False) -> bytes:
    """With Illumina's names, numbered from `first`. `cut` takes the adapters off exactly."""
    length = library.bases.shape[2]
    letters, marks = decode(library.bases[:, mate]), (library.qualities[:, mate] + 33).tobytes()
    sizes = library.sizes.clip(max=length) if cut else np.full(len(library.sizes), length)
    form = b"@A00123:45:HXXXXDSXX:1:%d:%d:%d %d:N:0:ATCACGTT+AGGCTATA\n%s\n+\n%s\n"
    records = []
    for number, size in enumerate(sizes.tolist()):
        read, at = first + number, number * length
        place = 1101 + read // 100_000, 1000 + read * 7919 % 30_011, 1000 + read % 100_000 // 3
        records.append(form % (*place, mate + 1, letters[at : at + size], marks[at : at + size]))
    return b"".join(records)


def write_library(stem: Path, library: Library, mates: int = 2, cut: bool = False) -> list[Path]:
    paths = [stem.with_name(f"{stem.name}_R{mate + 1}.fastq.gz") for mate in range(mates)]
    for mate, path in enumerate(paths):
        with xopen(path, "wb", threads=0) as file:
            file.write(fastq_text(library, mate, cut=cut))
    return paths
