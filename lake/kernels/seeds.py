"""Which references a read may come from, and where on them, by exact matches of 20 bases.

A *seed* is a 20-mer whose middle two bases are a purine and then a pyrimidine. That is one in four
at any GC content, the same ones on both strands, and they are seldom far apart. All references'
seeds are in one table, behind a bit filter that turns away nearly every foreign one in a single
look at memory. A match is exact, so what a group of references finds depends on no other group.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lake.kernels.compiling import inlined, lean, wide
from lake.kernels.reads import LONGEST_SHORT_READ, Bytes, Reads, Rows
from lake.kernels.sequences import LETTERS, Genome, Integers, N
from lake.kernels.vectors import (
    PADDING,
    WIDTH,
    first_bits,
    having,
    lowest_bit,
    prefetch,
    reverse_bits,
    scramble,
)

K = 20
_K_BITS, _KEY_BITS = (1 << K) - 1, (1 << 2 * K) - 1
_STARTS = WIDTH - K + 1
# An entry has the 24 bits of a key that its bucket may not imply, a site, and two flags.
_LEAST_BUCKET_BITS, _REST_BITS, _REST_SHIFT = 16, (1 << 24) - 1, 38
_SITE_BITS, _REPEATED, _FLIPPED = (1 << 36) - 1, 2, 1
_SEEDS_PER_BUCKET = 4
_BLOCK, _AHEAD = 1024, 48
"""Seeds that are looked up together, so that their waits for memory overlap."""

MATCHES = np.dtype(
    [
        ("origin", np.int64),  # The site of the read's first base, by its first matching seed.
        ("agreeing", np.int32),  # Seeds that match there, and nowhere else in the group.
        ("others", np.int32),
        ("reverse", np.bool_),
    ],
    align=True,
)


class SeedIndex(NamedTuple):
    """It takes about three bytes a base."""

    filter: Integers
    """[buckets] Each key sets four bits of its bucket's word."""
    offsets: NDArray[np.uint32]
    """[buckets + 1] Where each bucket's entries start."""
    entries: Integers
    bounds: Integers
    """[groups + 1] Where each group's sites start."""
    shift: int


class Claims(NamedTuple):
    """The fragments that have a seed in one group, in their order."""

    fragments: Integers
    matches: Rows
    """[fragments, 2] of `MATCHES`"""


def index_seeds(groups: Sequence[Genome]) -> SeedIndex:
    """Each of `groups` is the contigs of references that compete."""
    bounds = np.cumsum([0, *map(len, groups)])
    found = [_seeds_of(genome) for genome in groups]
    total = sum(len(hashes) for hashes, _ in found)
    bits = max((total // _SEEDS_PER_BUCKET).bit_length(), _LEAST_BUCKET_BITS)
    shift = 2 * K - bits
    words, offsets = np.zeros(1 << bits, np.int64), np.zeros((1 << bits) + 2, np.uint32)
    for hashes, _ in found:
        _tally(hashes, shift, words, offsets[2:])
    np.cumsum(offsets, out=offsets)
    entries = np.empty(total, np.int64)
    for start, (hashes, places) in zip(bounds, found, strict=False):
        _file(hashes, places, start, shift, offsets[1:], entries)
    _merge_repeats(offsets[:-1], entries, bounds)
    return SeedIndex(words, offsets[:-1], entries, bounds, shift)


def find_claims(index: SeedIndex, reads: Reads) -> dict[int, Claims]:
    """The claims of each group that has any.

    >>> from lake.kernels.reads import NO_SPAN, SPAN
    >>> letters = b"GATTACAGGCTTCAAGTCCATGAGTACGTTAGCCGATAACT"
    >>> index = index_seeds([Genome.from_contigs([("c", letters)])])
    >>> spans = np.array([[(0, 0, 0, 0, 36, 0, 0), NO_SPAN]], SPAN)
    >>> read = Reads(np.frombuffer(letters[5:] + bytes(PADDING), np.uint8), spans)
    >>> int(find_claims(index, read)[0].matches["origin"][0, 0])
    5
    """
    room = len(reads.spans) + len(index.bounds)
    scratch = np.empty(
        (2, _BLOCK + _AHEAD + 2 * int(reads.spans["length"].max(initial=0))), np.int64
    )
    parts: list[tuple[Integers, Rows]] = []
    done = 0
    while done < len(reads.spans) or not parts:
        keys, matches = np.empty((room, 2), np.int64), np.empty((room, 2), MATCHES)
        latest = np.full(len(index.bounds), -1)
        count, done = _search(
            *index, reads.text, reads.spans, done, scratch[0], scratch[1], latest, keys, matches
        )
        parts.append((keys[:count], matches[:count]))
    keys, matches = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(keys[:, 1], kind="stable")
    return {
        int(keys[its[0], 1]): Claims(keys[its, 0], matches.take(its, axis=0))
        for its in np.split(order, np.flatnonzero(np.diff(keys[order, 1])) + 1)
        if len(its)
    }


def _seeds_of(genome: Genome) -> tuple[Integers, Integers]:
    text = np.zeros(len(genome) + PADDING, np.uint8)
    text[: len(genome)] = np.frombuffer(
        genome.codes.tobytes().translate(LETTERS.tobytes().ljust(256)), np.uint8
    )
    unknown = np.flatnonzero(genome.codes == N)
    starts = np.sort(np.concatenate([genome.bounds[:-1], unknown + 1]))
    ends = np.sort(np.concatenate([genome.bounds[1:], unknown]))
    hashes, places = np.empty((2, len(genome) // 2 + 2), np.int64)
    count = _collect_all(text, starts, ends, hashes, places)
    return hashes[:count].copy(), places[:count].copy()


@inlined
def _collect(
    text: Bytes,
    start: int,
    length: int,
    spacing: int,
    place: int,
    keys: Integers,
    places: Integers,
    count: int,
) -> int:
    """Append the first seed of every `spacing` letters, and return the new count. 2 takes all.

    A seed's key is 20 bits for G or T and then 20 for C or T, from the letters' ASCII codes in
    either case. N passes for G. Its place is twice the sum of `place` and its offset.
    """
    at = 0
    while at <= length - K:
        keto = having(text, start + at, 4)
        pyrimidine = keto ^ having(text, start + at, 2)
        starts = min(length - K + 1 - at, _STARTS)
        seeds = (~pyrimidine & pyrimidine >> 1) >> (K // 2 - 1) & first_bits(starts)
        first = 0
        while first < starts:  # No branch depends on the letters.
            step = first + lowest_bit(seeds >> first | 1 << spacing - 1)
            keys[np.uint64(count)] = (keto >> step & _K_BITS) << K | pyrimidine >> step & _K_BITS
            places[np.uint64(count)] = 2 * (place + at + step)
            count, first = count + (seeds >> step & 1), first + spacing
        at += _STARTS
    return count


@inlined
def _hash(keys: Integers, places: Integers) -> None:
    """Hash the lesser of each key's two strands, and flag a change of strand in its place."""
    for seed in range(len(keys)):
        backwards = ~reverse_bits(keys[seed])
        other = (backwards >> WIDTH - 2 * K & _K_BITS) << K | backwards >> WIDTH - K & _K_BITS
        places[seed] |= other < keys[seed]
        keys[seed] = scramble(min(keys[seed], other))


@inlined
def _bucket(hashed: int, shift: int) -> np.uint64:
    return np.uint64((hashed & _KEY_BITS) >> shift)


@inlined
def _filter_bits(hashed: int) -> int:
    few = 1 << (hashed >> 40 & 63) | 1 << (hashed >> 46 & 63)
    return few | 1 << (hashed >> 52 & 63) | 1 << (hashed >> 58 & 63)


@lean
def _collect_all(
    text: Bytes, starts: Integers, ends: Integers, hashes: Integers, places: Integers
) -> int:
    count = wide(0)
    for part in range(len(starts)):
        start, length = starts[part], ends[part] - starts[part]
        count = _collect(text, start, length, wide(2), start, hashes, places, count)
    _hash(hashes[:count], places)
    return count


@lean
def _tally(hashes: Integers, shift: int, words: Integers, sizes: NDArray[np.uint32]) -> None:
    for seed in range(len(hashes)):
        ahead = _bucket(hashes[min(seed + 32, len(hashes) - 1)], shift)
        prefetch(words, ahead)
        prefetch(sizes, ahead)
        words[_bucket(hashes[seed], shift)] |= _filter_bits(hashes[seed])
        sizes[_bucket(hashes[seed], shift)] += 1


@lean
def _file(
    hashes: Integers,
    places: Integers,
    start: int,
    shift: int,
    free: NDArray[np.uint32],
    entries: Integers,
) -> None:
    last = len(hashes) - 1
    for seed in range(len(hashes)):
        prefetch(free, _bucket(hashes[min(seed + 48, last)], shift))
        prefetch(entries, free[_bucket(hashes[min(seed + 24, last)], shift)])
        bucket, site = _bucket(hashes[seed], shift), start + (places[seed] >> 1)
        rest = (hashes[seed] & _REST_BITS) << _REST_SHIFT
        entries[free[bucket]] = rest | site << 2 | places[seed] & _FLIPPED
        free[bucket] += 1


@inlined
def part_of(site: int, bounds: Integers) -> int:
    """The number of the contig, or the group, that has a site."""
    low, high = 0, len(bounds) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if bounds[middle] <= site else (low, middle)
    return low


@lean
def _merge_repeats(offsets: NDArray[np.uint32], entries: Integers, bounds: Integers) -> None:
    """Keep only a seed's first entry in each group, so that no bucket is long."""
    kept = start = 0
    for bucket in range(len(offsets) - 1):
        first, end = kept, wide(offsets[bucket + 1])
        for entry in entries[start:end]:
            earlier = kept - 1
            while earlier >= first and (entries[earlier] ^ entry) >> _REST_SHIFT:
                earlier -= 1
            if earlier >= first and (
                entries[earlier] >> 2 & _SITE_BITS
                >= bounds[part_of(entry >> 2 & _SITE_BITS, bounds)]
            ):
                entries[earlier] |= _REPEATED
            else:
                entries[kept] = entry
                kept += 1
        start, offsets[bucket + 1] = end, kept


@lean
def _search(
    words: Integers,
    offsets: NDArray[np.uint32],
    entries: Integers,
    bounds: Integers,
    shift: int,
    text: Bytes,
    spans: Rows,
    fragment: int,
    hashes: Integers,
    places: Integers,
    latest: Integers,
    keys: Integers,
    matches: Rows,
) -> tuple[int, int]:
    """Fill `keys` (fragment, group) and `matches` until the reads or the room run out.

    `latest` is each group's last claim. Returns the number of claims, and the first fragment that
    was not searched.
    """
    claims = first_claim = group = 0
    current = -1
    while fragment < len(spans):
        count = wide(0)
        while fragment < len(spans) and count < _BLOCK:
            one, two = spans[fragment, 0]["length"], spans[fragment, 1]["length"]
            # Short fragments have few seeds, and long reads few without an error.
            spacing = min(max((one + two) // 22, 2), 12) if one <= LONGEST_SHORT_READ else 2
            for mate in range(2):
                span, place = spans[fragment, mate], (2 * fragment + mate) << 32
                start, length = wide(span["bases"]), wide(span["length"])
                count = _collect(text, start, length, spacing, place, hashes, places, count)
            fragment += 1

        _hash(hashes[:count], places)
        passed = 0
        for seed in range(min(count, _AHEAD)):
            prefetch(words, _bucket(hashes[seed], shift))
        for seed in range(count):
            prefetch(words, _bucket(hashes[np.uint64(seed + _AHEAD)], shift))
            hashed, wanted = hashes[seed], _filter_bits(hashes[seed])
            if words[_bucket(hashed, shift)] & wanted == wanted:
                prefetch(offsets, _bucket(hashed, shift))
                hashes[passed], places[passed] = hashed, places[seed]
                passed += 1
        for seed in range(passed):
            prefetch(entries, offsets[_bucket(hashes[seed], shift)])

        for seed in range(passed):
            bucket, place = wide(_bucket(hashes[seed], shift)), places[seed]
            if place >> 34 != current:
                if claims + len(bounds) > len(keys):
                    return claims, place >> 34
                current, first_claim = place >> 34, claims
            for slot in range(offsets[bucket], offsets[bucket + 1]):
                entry = entries[slot]
                if entry >> _REST_SHIFT != hashes[seed] & _REST_BITS:
                    continue
                site = entry >> 2 & _SITE_BITS
                if not bounds[group] <= site < bounds[group + 1]:
                    group = part_of(site, bounds)
                claim = latest[group]
                if claim < first_claim:
                    claim = latest[group] = claims
                    keys[claim, 0], keys[claim, 1] = current, group
                    for mate in range(2):
                        new = matches[claim, mate]
                        new["origin"], new["reverse"] = 0, False
                        new["agreeing"] = new["others"] = 0
                    claims += 1
                _note(matches[claim, place >> 33 & 1], entry, place, site - bounds[group])
    return claims, fragment


@inlined
def _note(match: np.void, entry: int, place: int, site: int) -> None:
    reverse, offset = (entry ^ place) & _FLIPPED != 0, place >> 1 & 0xFFFFFFFF
    origin = site + K - 1 + offset if reverse else site - offset
    if not match["agreeing"]:
        match["origin"], match["reverse"] = origin, reverse
    if entry & _REPEATED or match["origin"] != origin or match["reverse"] != reverse:
        match["others"] += 1
    else:
        match["agreeing"] += 1
