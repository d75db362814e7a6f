"""Users' files as text."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator

import webencodings

from lake.errors import InputError
from lake.formats.sources import read_chunks

_LONGEST_LINE = 32 * 10**6
_RESAVE = 'save it as UTF-8 ("CSV UTF-8" in a spreadsheet) or, for a table, give the .xlsx'


def read_text(uri: str, limit: int) -> str:
    return "".join(decode(uri, read_chunks(uri, limit)))


def decode(uri: str, chunks: Iterable[bytes]) -> Iterator[str]:
    """UTF-8, or UTF-16 with a byte-order mark, with every kind of line end as a line feed."""
    newlines, line = io.IncrementalNewlineDecoder(None, translate=True), 1
    not_text = f"{uri}: is not text, or is UTF-16 without a byte-order mark; {_RESAVE}"
    try:
        for piece in webencodings.iter_decode(chunks, "utf-8", errors="strict")[0]:
            if "\0" in piece:
                raise InputError(not_text)
            text = newlines.decode(piece)
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        before = newlines.decode(error.object[: error.start].decode(error.encoding), final=True)
        after = error.object[error.start :][:30].decode(error.encoding, "backslashreplace")
        if "\0" in before + after:
            raise InputError(not_text) from error
        line += before.count("\n")
        shown = before.rpartition("\n")[2][-30:] + after.splitlines()[0]
        shown = "".join(its if its.isprintable() else " " for its in shown)
        raise InputError(f"{uri}: line {line} is not UTF-8, at '{shown}'; {_RESAVE}") from error
    yield newlines.decode("", final=True)


def decode_lines(uri: str, chunks: Iterable[bytes]) -> Iterator[str]:
    """Lines without their ends."""
    rest = ""
    for text in decode(uri, chunks):
        *lines, rest = (rest + text).split("\n")
        yield from lines
        if len(rest) > _LONGEST_LINE:
            raise InputError(f"{uri}: has a line over the limit of {_LONGEST_LINE // 10**6} MB")
    yield rest
