"""Batches of reads to and from plain bytes."""

import numpy as np

from lake.kernels.reads import NO_SPAN, Reads
from lake.kernels.vectors import PADDING


def reads_of(fragments):
    """Each read is its letters, or (letters, qualities)."""
    text, spans = bytearray(), np.full((len(fragments), 2), NO_SPAN)
    for number, fragment in enumerate(fragments):
        for mate, read in enumerate(fragment):
            letters, marks = read if isinstance(read, tuple) else (read, b"I" * len(read))
            spans[number, mate] = (0, 0, len(text), len(text) + len(letters), len(letters), 0, 0)
            text += letters + marks
    return Reads(np.frombuffer(text + bytes(PADDING), np.uint8), spans)


def fragments_of(reads):
    """Each fragment's name, and its reads as (letters, qualities)."""
    text = reads.text.tobytes()
    for spans in reads.spans.tolist():
        name, name_length, *_ = spans[0]
        found = [(text[b : b + n], text[q : q + n]) for _, _, b, q, n, *_ in spans if n >= 0]
        yield text[name : name + name_length], found
