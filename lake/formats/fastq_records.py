"""Compiled scans of FASTQ text: finding its records, and telling which of them are mates."""

from __future__ import annotations

from lake.kernels.compiling import guarded, inlined
from lake.kernels.reads import Bytes, Rows
from lake.kernels.vectors import WIDTH, differing, first_bits, lowest_bit, within

FAULTS = (
    "",
    "should start with @",
    "should start with +; each read's bases must be on one line",
    "has a character that is no base or quality",
    "should have one quality for each base",
)
_NO_AT, _NO_PLUS, _STRAY, _UNEVEN = range(1, 5)
_AT, _PLUS, _NEWLINE, _RETURN, _SPACE, _TAB, _SLASH, _LOW_LINE, _DOT = b"@+\n\r \t/_."
_ZERO, _ONE, _TWO, _THREE, _NINE, _FIRST_PRINTED, _LAST_PRINTED = b"01239!~"


@guarded
def find_records(text: Bytes, at: int, end: int, spans: Rows) -> tuple[int, int, int]:
    """Fill `spans` with the whole records in text[at:end], which a newline must follow.

    Returns how many there are, where the scan stopped, and the number of the fault there, if any.
    """
    count = 0
    while count < len(spans):
        while at < end and text[at] in (_NEWLINE, _RETURN, _SPACE, _TAB):
            at += 1
        if at >= end:
            break
        if text[at] != _AT:
            return count, at, _NO_AT
        name_end = _past(text, at, _FIRST_PRINTED, 255)
        bases = _line_end(text, name_end) + 1
        if bases >= end:
            break
        bases_end = _past(text, bases, _FIRST_PRINTED, _LAST_PRINTED)
        plus = _past_blanks(text, bases_end) + 1
        if text[plus - 1] != _NEWLINE:
            return count, bases, _STRAY
        if plus + 1 >= end:
            break
        if text[plus] != _PLUS:
            return count, plus, _NO_PLUS
        qualities = _line_end(text, plus) + 1
        if qualities >= end:
            break
        qualities_end = _past(text, qualities, _FIRST_PRINTED, _LAST_PRINTED)
        last = _past_blanks(text, qualities_end)
        if text[last] != _NEWLINE:
            return count, qualities, _STRAY
        if last >= end:
            break
        if qualities_end - qualities != bases_end - bases:
            return count, qualities, _UNEVEN
        span = spans[count]
        span["name"], span["name_length"] = at + 1, name_end - at - 1
        span["bases"], span["qualities"] = bases, qualities
        span["length"], span["poor_start"], span["poor_end"] = bases_end - bases, 0, 0
        count, at = count + 1, last + 1
    return count, at, 0


@guarded
def pair_in_step(text: Bytes, firsts: Rows, seconds: Rows, pairs: Rows) -> int:
    """Fill `pairs`, and return how many have matching names before any that have not.

    Names match if they are equal, or differ in a last character that is 1, 2 or 3 in both.
    """
    for number in range(len(pairs)):
        one, two = firsts[number], seconds[number]
        length = one["name_length"]
        if length != two["name_length"] or not _equal(text, one["name"], two["name"], length - 1):
            return number
        ours, theirs = text[one["name"] + length - 1], text[two["name"] + length - 1]
        if ours != theirs and not (_ONE <= ours <= _THREE and _ONE <= theirs <= _THREE):
            return number
        pairs[number, 0], pairs[number, 1] = one, two
        pairs[number, 0]["name_length"] = _stem(text, one["name"], length)
    return len(pairs)


@guarded
def pair_neighbours(text: Bytes, spans: Rows, fragments: Rows, final: bool) -> tuple[int, int]:
    """Fill `fragments`, and return how many there are and how many reads they hold.

    Unless the batch is `final`, a last read without a mate is left for the next one.
    """
    count = read = 0
    while read < len(spans) - (not final):
        one, size = spans[read], 1
        stem = _stem(text, one["name"], one["name_length"])
        fragments[count, 0] = fragments[count, 1] = one
        fragments[count, 0]["name_length"], fragments[count, 1]["length"] = stem, -1
        if read + 1 < len(spans):
            two = spans[read + 1]
            if stem == _stem(text, two["name"], two["name_length"]) and _equal(
                text, one["name"], two["name"], stem
            ):
                fragments[count, 1], size = two, 2
        count, read = count + 1, read + size
    return count, read


@inlined
def _stem(text: Bytes, name: int, length: int) -> int:
    """A name's length less its mate number: "read/1", "read_1", or "SRR1.5.1" from fastq-dump.

    A bare "SRR1.1" numbers a read, not a mate.
    """
    last = name + length - 1
    if length < 2 or not _ONE <= text[last] <= _TWO:
        return length
    if text[last - 1] == _DOT:
        before = last - 2
        while before >= name and _ZERO <= text[before] <= _NINE:
            before -= 1
        return length - 2 if name <= before < last - 2 and text[before] == _DOT else length
    return length - 2 if text[last - 1] in (_SLASH, _LOW_LINE) else length


@inlined
def _equal(text: Bytes, one: int, other: int, length: int) -> bool:
    for step in range(0, length, WIDTH):
        if differing(text, one + step, text, other + step) & first_bits(length - step):
            return False
    return True


@inlined
def _past(text: Bytes, at: int, least: int, most: int) -> int:
    """The place of the first byte outside a range."""
    while within(text, at, least, most) == -1:
        at += WIDTH
    return at + lowest_bit(~within(text, at, least, most))


@inlined
def _line_end(text: Bytes, at: int) -> int:
    while not within(text, at, _NEWLINE, _NEWLINE):
        at += WIDTH
    return at + lowest_bit(within(text, at, _NEWLINE, _NEWLINE))


@inlined
def _past_blanks(text: Bytes, at: int) -> int:
    while text[at] != _NEWLINE and text[at] in (_RETURN, _SPACE, _TAB):
        at += 1
    return at
