"""Counting aligned bases by site, strand and allele, with each fragment counted once.

Where two mates overlap they follow samtools' rules, so that counts equal its pileup:

- they agree: one base, with the sum of the two qualities;
- they disagree: the base of higher quality, at four fifths of that quality;
- one has a deletion: the base at four fifths of its quality, if its mate is the preferred one.

A hash of the read's name picks the preferred mate, which also settles ties and gives an agreed
base its strand. That favours neither strand nor allele, and does not depend on the reads' order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lake.kernels.sequences import CODE_OF, Codes, Genome, Integers, N

Counts = NDArray[np.int32]
"""[sites, 2 strands (forward, reverse), 4 alleles]"""

_M, _I, _D, _N, _S, _EQUALS, _X, _ZERO, _NINE = b"MIDNS=X09"
_SITE, _ALLELE, _QUALITY, _AFTER_DELETION = range(4)


class Read(NamedTuple):
    """An aligned read. `sequence` and `qualities` (Phred+33) run along the forward strand."""

    contig: int
    start: int
    reverse: bool
    cigar: str
    sequence: str
    qualities: str
    name: str


Fragment = Sequence[Read]
"""One read, or two mates."""


def empty_counts(genome: Genome) -> Counts:
    return np.zeros((len(genome), 2, 4), np.int32)


def count_fragments(
    counts: Counts, genome: Genome, fragments: Sequence[Fragment], min_quality: int
) -> int:
    """Add a batch of fragments to `counts`, and return how many bases the reads align.

    >>> genome = Genome.from_contigs([("c", b"ACGT")])
    >>> counts = empty_counts(genome)
    >>> count_fragments(counts, genome, [(Read(0, 1, False, "1S2M", "TCA", "III", "r"),)], 13)
    2
    >>> counts[:, 0].tolist()
    [[0, 0, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    """
    if not fragments:
        return 0
    # Sorting mates puts them in the order that they have in a sorted BAM.
    reads = [read for fragment in fragments for read in sorted(fragment)]
    contig, start, reverse, cigar, sequence, qualities, name = zip(*reads, strict=True)
    contigs = np.array(contig)
    bases, quality_text = _pack(sequence), _pack(qualities)
    if not np.array_equal(bases[1], quality_text[1]):
        raise ValueError("a read's sequence and qualities differ in length")
    sizes = np.fromiter(map(len, fragments), np.int64, len(fragments))
    if sizes.max() > 2:
        raise ValueError("a fragment has more than two reads")
    if min(start) < 0:
        raise ValueError("a read starts before its contig")
    return int(
        _count(
            counts,
            genome.codes,
            sizes,
            genome.bounds[contigs] + np.array(start),
            genome.bounds[contigs + 1],
            np.array(reverse, np.int64),
            _pack(cigar),
            bases,
            quality_text[0],
            _pack(name),
            min_quality,
        )
    )


def _pack(texts: Sequence[str]) -> tuple[Codes, Integers]:
    """Join texts into one array of bytes, with the offsets at which they start and end."""
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)), out=offsets[1:])
    return np.frombuffer("".join(texts).encode("ascii", "replace"), np.uint8), offsets


@njit(cache=True, nogil=True)
def _count(
    counts: Counts,
    reference: Codes,
    fragment_sizes: Integers,
    starts: Integers,
    contig_ends: Integers,
    strands: Integers,
    cigars: tuple[Codes, Integers],
    sequences: tuple[Codes, Integers],
    qualities: Codes,
    names: tuple[Codes, Integers],
    min_quality: int,
) -> int:
    letters, offsets = sequences
    longest = 0
    for read in range(len(starts)):
        longest = max(longest, offsets[read + 1] - offsets[read])
    placed = np.empty((2, longest, 4), np.int64)
    lengths = np.zeros(2, np.int64)
    first = aligned = 0
    for size in fragment_sizes:
        for mate in range(size):
            read = first + mate
            lengths[mate] = _place(
                placed[mate],
                reference,
                starts[read],
                contig_ends[read],
                cigars[0][cigars[1][read] : cigars[1][read + 1]],
                letters[offsets[read] : offsets[read + 1]],
                qualities[offsets[read] : offsets[read + 1]],
            )
        if size == 2:
            name = names[0][names[1][first] : names[1][first + 1]]
            left, right = placed[0, : lengths[0]], placed[1, : lengths[1]]
            if _prefers_left(name):
                _reconcile(left, right)
            else:
                _reconcile(right, left)
        for mate in range(size):
            aligned += lengths[mate]
            for base in placed[mate, : lengths[mate]]:
                if base[_QUALITY] >= min_quality and base[_ALLELE] != N:
                    counts[base[_SITE], strands[first + mate], base[_ALLELE]] += 1
        first += size
    return aligned


@njit(cache=True, nogil=True)
def _place(
    placed: Integers,
    reference: Codes,
    site: int,
    contig_end: int,
    cigar: Codes,
    letters: Codes,
    qualities: Codes,
) -> int:
    """Fill `placed` with one row for each aligned base, and return the number of rows."""
    rows = offset = length = after_deletion = 0
    for character in cigar:
        if _ZERO <= character <= _NINE:
            length = 10 * length + character - _ZERO
            continue
        if character in (_M, _EQUALS, _X):
            for step in range(min(length, contig_end - site, len(letters) - offset)):
                letter = letters[offset + step]
                placed[rows, _SITE] = site + step
                placed[rows, _ALLELE] = (
                    reference[site + step] if letter == _EQUALS else CODE_OF[letter]
                )
                placed[rows, _QUALITY] = qualities[offset + step] - 33
                placed[rows, _AFTER_DELETION] = after_deletion
                after_deletion = 0
                rows += 1
            site += length
            offset += length
        elif character in (_I, _S):
            offset += length
        elif character in (_D, _N):
            site += length
            after_deletion = int(character == _D and rows > 0)
        length = 0
    return rows


@njit(cache=True, nogil=True)
def _reconcile(preferred: Integers, other: Integers) -> None:
    """Change qualities so that no site counts in both mates. A quality of -1 never counts."""
    i = j = 0
    while i < len(preferred) and j < len(other):
        ours, theirs = preferred[i], other[j]
        if ours[_SITE] < theirs[_SITE]:
            if theirs[_AFTER_DELETION]:
                ours[_QUALITY] = ours[_QUALITY] * 4 // 5
            i += 1
        elif theirs[_SITE] < ours[_SITE]:
            if ours[_AFTER_DELETION]:
                theirs[_QUALITY] = -1
            j += 1
        else:
            if ours[_ALLELE] == theirs[_ALLELE]:
                ours[_QUALITY], theirs[_QUALITY] = ours[_QUALITY] + theirs[_QUALITY], -1
            elif ours[_QUALITY] >= theirs[_QUALITY]:
                ours[_QUALITY], theirs[_QUALITY] = ours[_QUALITY] * 4 // 5, -1
            else:
                ours[_QUALITY], theirs[_QUALITY] = -1, theirs[_QUALITY] * 4 // 5
            i += 1
            j += 1


@njit(cache=True, nogil=True)
def _prefers_left(name: Codes) -> bool:
    """The last bit of Thomas Wang's 32-bit mix of the name's base-31 hash, as in htslib."""
    word = 0xFFFFFFFF
    key = 0
    for character in name:
        key = (31 * key + character) & word
    for add_shift, xor_shift, invert in ((15, 10, -1), (3, 6, 0), (11, 16, -1)):
        key = (key + ((key << add_shift) ^ invert)) & word
        key ^= key >> xor_shift
    return bool(key & 1)


@njit(cache=True, nogil=True)
def tally_matches(counts: Counts, reference: Codes) -> tuple[int, int]:
    """Of the bases counted at unambiguous sites: those that match the reference, and all."""
    matches = total = 0
    for site, allele in enumerate(reference):
        if allele != N:
            for strand in range(2):
                matches += counts[site, strand, allele]
                for other in range(4):
                    total += counts[site, strand, other]
    return matches, total
