"""Finding the poor ends and the adapters of short reads. Nothing here depends on a reference.

- **Poor ends** are the stretches at each end whose qualities fall furthest short of a threshold.
  They are marked and not cut, since a shorter read may no longer be placed with confidence.
- **Adapters of a pair.** If the start of one mate lies inside the other, the fragment ends there,
  whatever the adapter is and however little of it was read. Mates in a tandem repeat seem to
  overlap in many ways, so it must be the only way and nearly exact, or both mates must go on alike.
- **Adapters of other reads** are found by their sequence. If the run is seen to have one, a single
  read's last few bases are marked as poor wherever they could be the start of it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lake.kernels.compiling import inlined, lean, wide
from lake.kernels.reads import LONGEST_SHORT_READ, Bytes, Reads, Rows
from lake.kernels.sequences import Integers
from lake.kernels.vectors import (
    WIDTH,
    count_bits,
    differing,
    first_bits,
    having,
    lowest_bit,
    reverse_bits,
    within,
)

ADAPTERS = {
    "TruSeq": b"AGATCGGAAGAGC",
    "Nextera": b"CTGTCTCTTATAC",
    "MGI, first mate": b"AAGTCGGAGGCCA",
    "MGI, second mate": b"AAGTCGGATCGTA",
}
_ADAPTERS = np.array([list(letters) for letters in ADAPTERS.values()], np.uint8)
_ADAPTER_LENGTH = _ADAPTERS.shape[1]
_SURVEYED, _SEEN_IN = 2000, 0.001
_PHRED_64 = b";^j"
"""Its lowest quality, and the range of a run's highest. In Phred+33 that would be over 60."""
_SAMPLED, _LEAST_SAMPLES = 4, 10
"""Letters beyond a mate's start, which are always the same ones if they are an adapter's."""
_LEAST_UNEXPECTED = 7
"""Bases of an adapter that chance seldom gives."""
_LEAST_WITH_AN_ERROR = 10
_G = ord("G")
_HEAD, _HEAD_ERRORS = 24, 5
"""The start of a mate that is looked for in the other."""
_NEARLY_EXACT, _LEAST_EXACT = 0.06, 40
_SHARED_START, _ALLOWED_FOR_EACH = 8, 0.02
"""Each base of adapter that the mates share lets this much more of their overlap differ."""


class Survey(NamedTuple):
    """What a run's first fragments say of it."""

    adapters: NDArray[np.bool_]
    """Which of `ADAPTERS` are whole in one in a thousand."""
    cropped: bool
    """The reads have lost their first bases, so what one has beyond its mate is no adapter."""
    long: bool
    """Most bases are in long reads, so the short ones are of that kind too."""
    zero: int
    """The character of quality 0."""


def survey(reads: Reads) -> Survey:
    spans = reads.spans[:_SURVEYED]
    found, beyond = np.zeros(len(ADAPTERS), np.int64), np.zeros(1 << 2 * _SAMPLED, np.int64)
    _survey(reads.text, spans, found, beyond)
    lengths = spans["length"].clip(0)
    long = lengths[(lengths[:, 0] > LONGEST_SHORT_READ) & (spans["length"][:, 1] < 0)]
    firsts = spans[["qualities", "length"]][:, 0].tolist()
    marks = np.concatenate([reads.text[at : at + length] for at, length in firsts])
    lowest, highest = marks.min(initial=255), marks.max(initial=0)
    old = lowest >= _PHRED_64[0] and _PHRED_64[1] <= highest <= _PHRED_64[2]
    return Survey(
        found > _SEEN_IN * len(spans),
        bool(beyond.sum() >= _LEAST_SAMPLES and 3 * beyond.max() < beyond.sum()),
        bool(2 * long.sum() > lengths.sum()),
        64 if old and not len(long) else 33,
    )


def trim(reads: Reads, least_quality: int, run: Survey) -> Reads:
    """The same text, with adapters cut from the spans and poor ends marked."""
    spans = reads.spans.copy()
    _trim(reads.text, spans, least_quality + reads.zero, run.adapters, run.cropped)
    return reads._replace(spans=spans)


@lean
def _survey(text: Bytes, spans: Rows, found: Integers, beyond: Integers) -> None:
    """Tally whole adapters, and the letters with which first mates go past the second's start."""
    for fragment in range(len(spans)):
        one, two = spans[fragment, 0], spans[fragment, 1]
        for mate in range(2):
            span = spans[fragment, mate]
            for adapter in range(len(found)):
                start = _adapter_start(text, span, adapter, wide(_ADAPTER_LENGTH), wide(0))
                found[adapter] += start < span["length"]
        if min(one["length"], two["length"]) >= _HEAD and one["length"] <= LONGEST_SHORT_READ:
            size = _fragment_length(text, two, one, wide(0))
            if 0 < size <= one["length"] - _SAMPLED:
                at, few = one["bases"] + size, first_bits(_SAMPLED)
                beyond[(having(text, at, 4) & few) << _SAMPLED | having(text, at, 2) & few] += 1


@lean
def _trim(
    text: Bytes, spans: Rows, least_quality: int, seen: NDArray[np.bool_], cropped: bool
) -> None:
    for fragment in range(len(spans)):
        one, two = spans[fragment, 0], spans[fragment, 1]
        mates = 1 + (two["length"] >= 0)
        if one["length"] > LONGEST_SHORT_READ and mates == 1:
            continue
        for mate in range(mates):
            _mark_poor_ends(text, spans[fragment, mate], least_quality)
        if _has_failed(text, one) or _has_failed(text, two):
            for mate in range(mates):
                _cut_known_adapters(text, spans[fragment, mate], seen)
            continue
        shorter = wide(_good_end(two) < _good_end(one))
        size = _fragment_length(
            text, spans[fragment, shorter], spans[fragment, 1 - shorter], wide(cropped)
        )
        if not size:
            size = _shared_adapter_start(text, one, two, seen)
        if size:
            for mate in range(2):
                span = spans[fragment, mate]
                _end_at(span, min(size, span["length"]), min(size, _good_end(span)))


@inlined
def _has_failed(text: Bytes, span: np.void) -> bool:
    """Whether a mate is too short to tell anything, or dark, which some sequencers read as G."""
    if _good_end(span) - span["poor_start"] < _HEAD:
        return True
    dark = within(text, span["bases"] + span["poor_start"], _G, _G) & first_bits(_HEAD)
    return count_bits(dark) >= _HEAD - _HEAD_ERRORS


@inlined
def _cut_known_adapters(text: Bytes, span: np.void, seen: NDArray[np.bool_]) -> None:
    for adapter in range(len(seen)):
        least = 1 if seen[adapter] else _LEAST_UNEXPECTED
        start = _adapter_start(text, span, adapter, least, wide(seen[adapter]))
        certain = _good_end(span) - start >= _LEAST_UNEXPECTED
        _end_at(span, start if certain else wide(span["length"]), start)


@inlined
def _shared_adapter_start(text: Bytes, one: np.void, two: np.void, seen: NDArray[np.bool_]) -> int:
    """Where both mates have an adapter, or 0. In one alone it is a likeness in the genome."""
    least = wide(_LEAST_UNEXPECTED)
    for adapter in range(len(seen)):
        if seen[adapter]:
            start = _adapter_start(text, one, adapter, least, wide(1))
            if start < _good_end(one) and _go_on_alike(text, one, two, start) >= least:
                return start
    return 0


@inlined
def _good_end(span: np.void) -> int:
    return int(span["length"] - span["poor_end"])


@inlined
def _end_at(span: np.void, length: int, good_end: int) -> None:
    span["length"], span["poor_end"] = length, length - good_end
    span["poor_start"] = min(span["poor_start"], good_end)


@inlined
def _mark_poor_ends(text: Bytes, span: np.void, least: int) -> None:
    marks, length = text[span["qualities"] :], wide(span["length"])
    start, end = 0, length
    shortfall = worst = 0
    for at in range(length - 1, -1, -1):
        shortfall += least - marks[at]
        if shortfall < 0:
            break
        if shortfall > worst:
            worst, end = shortfall, at
    shortfall = worst = 0
    for at in range(length):
        shortfall += least - marks[at]
        if shortfall < 0:
            break
        if shortfall > worst:
            worst, start = shortfall, at + 1
    span["poor_start"], span["poor_end"] = min(start, end), length - end


@inlined
def _fragment_length(text: Bytes, mate: np.void, other: np.void, cropped: int) -> int:
    """Where `other` holds the start of `mate` and the fragment ends, or 0."""
    head, length = mate["bases"] + mate["poor_start"], _good_end(mate) - mate["poor_start"]
    keto, strong = _other_strand(text, head, wide(_HEAD))
    starts, last = WIDTH - _HEAD + 1, _good_end(other) - _HEAD
    ways = exact = 0
    for window in range(last // starts * starts, -1, -starts):
        its_keto = having(text, other["bases"] + window, 4)
        its_strong = having(text, other["bases"] + window, 2)
        for step in range(min(starts - 1, last - window), -1, -1):
            wrong = (its_keto >> step ^ keto | its_strong >> step ^ strong) & first_bits(_HEAD)
            if count_bits(wrong) <= _HEAD_ERRORS:
                end = window + step + _HEAD
                size, overlap = end + mate["poor_start"], min(end, length)
                unpaired = _unpaired(text, head, other["bases"] + end, overlap) / overlap
                alike = _go_on_alike(text, mate, other, size)
                if alike and unpaired <= _NEARLY_EXACT + _ALLOWED_FOR_EACH * alike:
                    return int(size)
                ways += 1
                exact = size * (unpaired <= _NEARLY_EXACT and overlap >= _LEAST_EXACT)
    return exact if ways == 1 and not cropped else 0


@inlined
def _unpaired(text: Bytes, start: int, end: int, length: int) -> int:
    """How many of the letters from `start` do not pair with those back from `end`."""
    wrong = 0
    for at in range(0, length, WIDTH):
        count = min(length - at, WIDTH)
        keto, strong = _other_strand(text, start + at, count)
        first = end - at - count
        differences = having(text, first, 4) ^ keto | having(text, first, 2) ^ strong
        wrong += count_bits(differences & first_bits(count))
    return wrong


@inlined
def _go_on_alike(text: Bytes, one: np.void, two: np.void, size: int) -> int:
    """For how many bases past `size` the mates are alike, as a kit's two adapters are."""
    count = min(one["length"] - size, two["length"] - size, _SHARED_START)
    if count <= 0:
        return 0
    wrong = differing(text, one["bases"] + size, text, two["bases"] + size) & first_bits(count)
    return int(count * (count_bits(wrong) <= (count == _SHARED_START)))


@inlined
def _other_strand(text: Bytes, at: int, count: int) -> tuple[int, int]:
    """For the reverse complement of `count` letters: which are G or T, and which are C or G."""
    keto, strong = ~reverse_bits(having(text, at, 4)), reverse_bits(having(text, at, 2))
    return keto >> WIDTH - count, strong >> WIDTH - count


@inlined
def _adapter_start(text: Bytes, span: np.void, adapter: int, least: int, errors: int) -> int:
    """Where an adapter starts, whole or cut short at `least` bases or more.

    `errors` is 0 or 1. Without an adapter, it is where the good bases end.
    """
    length, starts = _good_end(span), WIDTH - _ADAPTER_LENGTH + 1
    for window in range(0, length - least + 1, starts):
        keto, strong = (
            having(text, span["bases"] + window, 4),
            having(text, span["bases"] + window, 2),
        )
        inside = first_bits(length - window)
        exact = first_bits(min(length - least + 1 - window, starts))
        near = exact & first_bits(max(length - _LEAST_WITH_AN_ERROR + 1 - window, 0) * errors)
        for place in range(_ADAPTER_LENGTH):
            letter = wide(_ADAPTERS[adapter, place])
            wrong = (keto ^ -(letter >> 2 & 1) | strong ^ -(letter >> 1 & 1)) & inside
            right = ~(wrong >> place)
            exact, near = exact & right, near & (right | exact)
        if exact | near:
            return int(window + lowest_bit(exact | near))
    return int(length)
