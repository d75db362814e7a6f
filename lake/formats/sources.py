"""Users' files, wherever they are: local paths, s3:// and https://."""

from __future__ import annotations

import errno
import io
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

import webencodings
from xopen import xopen

from lake.errors import InputError, LakeError, Unavailable, refuse_credentials
from lake.formats.connections import Stamp, look_at, retried
from lake.formats.connections import is_local as is_local
from lake.formats.transfers import Transfer

COMPRESSION_ENDINGS = (".gz", ".bgz", ".bz2", ".xz", ".zst")
_LONGEST_LINE = 32 * 10**6
_RESAVE = 'save it as UTF-8 ("CSV UTF-8" in a spreadsheet) or, for a table, give the .xlsx'
_SCHEMES = ("s3", "http", "https")
ON_ENA = re.compile(r"(ftp://)?ftp\.sra\.ebi\.ac\.uk/")
_SYSTEM_ERRORS = frozenset(
    {errno.EACCES, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENOMEM, errno.ENOSPC, errno.ESTALE}
)


def absolute(given: str | os.PathLike[str]) -> str:
    uri = os.fspath(given).removeprefix("file://")
    if is_local(uri):
        # Symlinks stay as they are: users name their samples with them.
        return os.path.abspath(Path(uri).expanduser())  # noqa: PTH100
    refuse_credentials(uri)
    if ON_ENA.match(uri):
        return web_address(uri)
    if uri.partition("://")[0] not in _SCHEMES:
        raise InputError(f"{uri}: a file must be a local path, or start with s3:// or https://")
    return uri


def web_address(listed: str) -> str:
    """Where to get a file that an archive lists by its FTP address, mostly without a scheme.

    >>> web_address("ftp.sra.ebi.ac.uk/vol1/a.fq"), web_address("127.0.0.1:80/a.fq")
    ('https://ftp.sra.ebi.ac.uk/vol1/a.fq', 'http://127.0.0.1:80/a.fq')
    """
    if (address := listed.removeprefix("ftp://")).startswith("/") or not is_local(address):
        return absolute(address)
    nearby = re.match(r"(localhost|127\.0\.0\.1)[:/]", address)
    return absolute(f"{'http' if nearby else 'https'}://{address}")


def beside(sheet: str, cell: str, folder: str = ".") -> str:
    """Resolve a path in a sheet: from the sheet's folder or, failing that, from `folder`."""
    if ON_ENA.match(cell):
        return web_address(cell)
    if not is_local(cell) or cell.startswith(("/", "~")):
        return absolute(cell)
    cell = cell.replace("\\", "/").removeprefix("./")
    nearby = absolute(posixpath.join(posixpath.dirname(sheet), cell))
    if is_local(nearby) and not Path(nearby).exists() and Path(folder, cell).exists():
        return absolute(Path(folder, cell))
    return nearby


def file_name(uri: str) -> str:
    return posixpath.basename(urlsplit(uri).path if uri.startswith(("http:", "https:")) else uri)


def split_name(uri: str, endings: tuple[str, ...]) -> tuple[str, str]:
    """A file's name less its compression and format endings, and the format ending, if any.

    >>> split_name("/data/GCF_1.2.FNA.gz", (".fna",)), split_name("sheet.csv", (".fna",))
    (('GCF_1.2', '.fna'), ('sheet.csv', ''))
    """
    name = file_name(uri)
    stem, ending = posixpath.splitext(name)
    if ending.lower() in COMPRESSION_ENDINGS:
        name = stem
        stem, ending = posixpath.splitext(name)
    return (stem, ending.lower()) if ending.lower() in endings else (name, "")


@contextmanager
def blaming(uri: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one line that names it."""
    try:
        yield
    except (LakeError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise Unavailable(f"{uri}: no such file") from error
    except EOFError as error:
        raise InputError(f"{uri}: truncated; the compressed data end too early") from error
    except Exception as error:  # Each codec has error classes of its own.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        kind = Unavailable if is_the_systems(error) else InputError
        raise kind(f"{uri}: cannot be read: {cause}") from error


def is_the_systems(error: BaseException) -> bool:
    """Whether an error comes from the machine, and not from what a file holds."""
    return isinstance(error, OSError) and error.errno in _SYSTEM_ERRORS


def stamp(uri: str) -> Stamp:
    return retried(uri, partial(look_at, uri))


@contextmanager
def open_raw(uri: str, offset: int = 0) -> Iterator[io.BufferedReader]:
    with Transfer(uri, offset) as transfer:
        yield io.BufferedReader(transfer, 1 << 20)


@contextmanager
def open_decompressed(uri: str) -> Iterator[io.BufferedIOBase]:
    with open_raw(uri) as raw, xopen(raw, "rb", threads=0) as stream:
        yield cast(io.BufferedIOBase, stream)


def is_empty(uri: str) -> bool:
    """Whether a file holds nothing once it is decompressed."""
    with blaming(uri), open_decompressed(uri) as stream:
        return not stream.read(1)


def read_chunks(uri: str, limit: int) -> Iterator[bytes]:
    """Stream a file, decompressed, refusing one of more than `limit` bytes."""
    size = 0
    with blaming(uri), open_decompressed(uri) as stream:
        while chunk := stream.read(1 << 20):
            if (size := size + len(chunk)) > limit:
                raise InputError(f"{uri}: larger than the limit of {limit // 10**6:,} MB")
            yield chunk


def read_bytes(uri: str, limit: int) -> bytes:
    return b"".join(read_chunks(uri, limit))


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


def read_tail(uri: str, size: int) -> bytes:
    length = stamp(uri).size or 0
    with open_raw(uri, max(length - size, 0)) as stream:
        return stream.read()[-size:]
