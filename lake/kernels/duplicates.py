"""Dropping copies of a fragment, but not the fragments that only happen to have the same ends.

A fragment is known by where its reads' first bases fall. In a deep sample different molecules
share those by chance: one in seven single reads does at 100x. So each fragment that is kept also
looks for ends that are a base or two off its own, where only chance can have put any. Those finds
earn repeated fragments their places, and the repeats beyond them are the duplicates. Stretches keep
separate accounts by how crowded they are. The bases are never looked at, so no allele is favoured.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from lake.kernels.compiling import inlined, lean, wide
from lake.kernels.reads import (
    DELETION,
    DUPLICATE,
    KEPT,
    LONGEST_SHORT_READ,
    LOW_MAPQ,
    MATCH,
    SOFT_CLIP,
    Alignments,
    Cigars,
    Rows,
)
from lake.kernels.sequences import Integers
from lake.kernels.vectors import WIDTH, lowest_bit, prefetch, reverse_bits, scramble

_WINDOW_BITS = 8
_LEAST_REMEMBERED = 1 << 22
"""A reference remembers this many fragments, or one a site, shared evenly among its windows."""
_PRICE = 4
"""Of a repeated fragment's place."""
_EARNED = np.array([[3] * 6 + [6] + [12] * 25, [3] * 7 + [6] * 25])
"""By a decoy that is found, for single and paired reads, by the bits in a window's crowding.

With two or three decoys on a side, chance is overrated by half or more. It must be, since enzymes
prefer some sites to their neighbours. Where there is more depth, a copy does less harm."""
_FULLEST = 0.7
_OFFSET = 2 * LONGEST_SHORT_READ
"""Keeps an end above 0 although a clip may put it before the first site."""
_END_BITS = 30
_STEP = 2
"""Of an end, whose lowest bit is its strand, for one site."""


class SeenFragments:
    """Those of one sample on one reference. They take 11 to 23 bytes each."""

    def __init__(self, sites: int) -> None:
        self._table = np.zeros(1 << 10, np.int64)
        self._size = 0
        self._crowding = np.zeros((sites + 2 * _OFFSET >> _WINDOW_BITS) + 1, np.int32)
        self._limit = max(_LEAST_REMEMBERED // len(self._crowding), 1 << _WINDOW_BITS)
        self._accounts = np.zeros((*_EARNED.shape, 3), np.int64)
        """By single or paired, and by crowding: what each side has earned, and what is spent."""

    def mark(self, batch: Alignments, starts: Integers) -> None:
        """Change the fate of duplicates. `starts` has each contig's first site, or -1 to skip it.

        The outcome depends on the fragments' order, but not on how they are batched.
        """
        keys = np.empty(len(batch.rows), np.int64)
        _make_keys(batch.rows, batch.cigars, starts, keys)
        needed = self._size + np.count_nonzero(keys)
        if needed > _FULLEST * len(self._table):
            larger = np.zeros(1 << math.ceil(math.log2(needed / _FULLEST)), np.int64)
            _move(self._table, larger)
            self._table = larger
        state = self._table, self._crowding, self._limit, self._accounts
        self._size += _mark(batch.rows, keys, starts, *state)


@lean
def _make_keys(rows: Rows, cigars: Cigars, starts: Integers, keys: Integers) -> None:
    """A key has the lower end, and above it any other. It is 0 for what is never a duplicate."""
    for fragment in range(len(rows)):
        key = 0
        for mate in range(2):
            row = rows[fragment, mate]
            if _counts(row, starts) and row["length"] <= LONGEST_SHORT_READ:
                end = _STEP * (starts[row["contig"]] + _first_base(row, cigars) + _OFFSET)
                end += row["reverse"]
                key = max(key, end) << _END_BITS | min(key, end) if key else end
        keys[fragment] = key


@inlined
def _counts(row: np.void, starts: Integers) -> bool:
    """Reads of low mapping quality count too, or the places of the rest would be more uneven."""
    return bool(row["fate"] in (KEPT, LOW_MAPQ) and starts[row["contig"]] >= 0)


@inlined
def _first_base(row: np.void, cigars: Cigars) -> int:
    """Where the read's first base would lie if nothing had been clipped."""
    if not row["reverse"]:
        first = wide(cigars[row["cigar_at"]])
        return int(row["start"] - (first >> 4 if first & 15 == SOFT_CLIP else 0))
    position = row["start"] - 1
    for place in range(row["operations"]):
        operation = wide(cigars[row["cigar_at"] + place])
        if operation & 15 in (MATCH, DELETION) or (place and operation & 15 == SOFT_CLIP):
            position += operation >> 4
    return int(position)


@inlined
def _home(table: Integers, key: int) -> int:
    hashed = scramble(key)
    return int(scramble(hashed ^ hashed >> 32) >> WIDTH - lowest_bit(len(table)) & len(table) - 1)


@inlined
def _slot(table: Integers, key: int) -> int:
    slot = _home(table, key)
    while table[slot] and table[slot] != key:
        slot = slot + 1 & len(table) - 1
    return slot


@lean
def _move(table: Integers, larger: Integers) -> None:
    for key in table:
        if key:
            larger[_slot(larger, key)] = key


@inlined
def _decoys(key: int, side: int) -> tuple[int, int, int]:
    """The fragment moved by one base and by two, and a pair with only its far end moved.

    The first two find chance in a library of one length, and the last in one whose enzyme prefers
    some sites. A sorted file has them on one side only, 0 or 1, so the better side counts.
    """
    sign = 2 * side - 1
    other_step = sign * _STEP << _END_BITS if key >> _END_BITS else 0
    step = sign * _STEP + other_step
    return key + step, key + 2 * step, key + other_step if other_step else -1


@inlined
def _found(table: Integers, key: int, side: int) -> int:
    found = 0
    for decoy in _decoys(key, side):
        found += table[_slot(table, decoy)] != 0
    return found


@lean
def _mark(
    rows: Rows,
    keys: Integers,
    starts: Integers,
    table: Integers,
    crowding: NDArray[np.int32],
    limit: int,
    accounts: Integers,
) -> int:
    added = 0
    for fragment in range(len(rows)):
        ahead, key = keys[min(fragment + 8, len(rows) - 1)], keys[fragment]
        prefetch(table, _home(table, ahead))
        for side in range(2):
            for decoy in _decoys(ahead, side):
                prefetch(table, _home(table, decoy))
        if not key:
            continue
        window = (key & (1 << _END_BITS) - 1) // _STEP >> _WINDOW_BITS
        kind = wide(key >> _END_BITS > 0), WIDTH - lowest_bit(reverse_bits(crowding[window]))
        account, slot = accounts[kind], _slot(table, key)
        left, right = _found(table, key, wide(0)), _found(table, key, wide(1))
        if table[slot]:
            # Both sums are random, so one may run ahead by two standard deviations.
            earned = max(account[0], account[1])
            affordable = account[2] + _PRICE <= earned + 2 * math.sqrt(_PRICE * earned)
            if not affordable and max(left, right) < 2:
                for mate in range(2):
                    if _counts(rows[fragment, mate], starts):
                        rows[fragment, mate]["fate"] = DUPLICATE
                continue
            account[2] += _PRICE
        elif crowding[window] < limit:
            table[slot] = key
            crowding[window] += 1
            added += 1
        account[0] += _EARNED[kind] * left
        account[1] += _EARNED[kind] * right
    return added
