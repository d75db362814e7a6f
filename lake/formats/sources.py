"""Users' files, wherever they are: local paths, s3:// and https://."""

from __future__ import annotations

import io
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, cast
from urllib.parse import urlsplit

import fsspec
import webencodings
from xopen import xopen

from lake.errors import InputError, LakeError

COMPRESSION_ENDINGS = (".gz", ".bgz", ".bz2", ".xz", ".zst")
_LONGEST_LINE = 32 * 10**6
_SCHEMES = ("s3", "http", "https")


class Stamp(NamedTuple):
    """What tells one state of a file from another without reading it."""

    size: int | None
    version: str


def is_local(uri: str) -> bool:
    return "://" not in uri


def absolute(given: str | os.PathLike[str]) -> str:
    uri = os.fspath(given).removeprefix("file://")
    if is_local(uri):
        # Symlinks stay as they are: users name their samples with them.
        return os.path.abspath(Path(uri).expanduser())  # noqa: PTH100
    if uri.partition("://")[0] not in _SCHEMES:
        raise InputError(f"{uri}: a file must be a local path, or start with s3:// or https://")
    return uri


def beside(sheet: str, cell: str) -> str:
    """Resolve a path in a sheet: from the sheet's folder or, failing that, the working folder."""
    if not is_local(cell) or cell.startswith(("/", "~")):
        return absolute(cell)
    cell = cell.replace("\\", "/").removeprefix("./")
    nearby = absolute(posixpath.join(posixpath.dirname(sheet), cell))
    if is_local(nearby) and not Path(nearby).exists() and Path(cell).exists():
        return absolute(cell)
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


def _filesystem(uri: str) -> fsspec.AbstractFileSystem:
    # fsspec.open would expand * and [] in a name, and split it at "::".
    if is_local(uri):
        return fsspec.filesystem("file")
    return fsspec.filesystem(uri.partition("://")[0], use_listings_cache=False)


@contextmanager
def blaming(uri: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one line that names it."""
    try:
        yield
    except (LakeError, MemoryError):
        raise
    except FileNotFoundError as error:
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        raise InputError(f"{uri}: no such file{cause}") from error
    except EOFError as error:
        raise InputError(f"{uri}: truncated; the compressed data end too early") from error
    except Exception as error:  # Each codec and transport has error classes of its own.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{uri}: cannot be read: {cause}") from error


def stamp(uri: str) -> Stamp:
    with blaming(uri):
        info = _filesystem(uri).info(uri)
    if info["type"] != "file" and not (info.get("islink") and Path(uri).is_file()):
        raise InputError(f"{uri}: not a regular file")
    version = info.get("ETag") or info.get("mtime") or info.get("Last-Modified") or ""
    return Stamp(info["size"], str(version))


@contextmanager
def open_raw(uri: str) -> Iterator[io.BufferedReader]:
    """Stream a file's bytes from its start."""
    options = {"block_size": 0} if uri.startswith(("http:", "https:")) else {}
    with _filesystem(uri).open(uri, "rb", **options) as raw:
        yield io.BufferedReader(_Forward(raw), 1 << 20)


class _Forward(io.RawIOBase):
    """A nameless, unseekable view of a file, so that its content alone tells its compression."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        chunk = self._source.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)


@contextmanager
def open_decompressed(uri: str) -> Iterator[io.BufferedIOBase]:
    with open_raw(uri) as raw, xopen(raw, "rb", threads=0) as stream:
        yield cast(io.BufferedIOBase, stream)


def is_empty(uri: str) -> bool:
    """Whether a file holds nothing once it is decompressed."""
    with blaming(uri), open_decompressed(uri) as stream:
        return not stream.read(1)


def read_bytes(uri: str, limit: int) -> bytes:
    """Read a whole file, decompressed, refusing one of more than `limit` bytes."""
    chunks, size = [], 0
    with blaming(uri), open_decompressed(uri) as stream:
        while chunk := stream.read(1 << 22):
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                raise InputError(f"{uri}: larger than the limit of {limit // 10**6} MB")
    return b"".join(chunks)


def read_text(uri: str, limit: int) -> str:
    content = read_bytes(uri, limit)
    try:
        return str(webencodings.decode(content, "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        if b"\0" in content:
            raise InputError(f"{uri}: is not a text file") from error
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{uri}: line {line} is not UTF-8; save the file as UTF-8 text") from error


def read_lines(uri: str) -> Iterator[str]:
    """Stream a text file's lines, without their ends."""
    newlines, rest, count = io.IncrementalNewlineDecoder(None, translate=True), "", 0
    with blaming(uri), open_decompressed(uri) as stream:
        chunks = iter(partial(stream.read, 1 << 20), b"")
        try:
            for text in webencodings.iter_decode(chunks, "utf-8", errors="strict")[0]:
                *lines, rest = (rest + newlines.decode(text)).split("\n")
                count += len(lines)
                yield from lines
                if len(rest) > _LONGEST_LINE:
                    raise InputError(f"{uri}: has a line of over {_LONGEST_LINE // 10**6} MB")
        except UnicodeDecodeError as error:
            line = count + error.object.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{uri}: line {line} is not UTF-8; save the file as UTF-8 text"
            ) from error
    yield rest


def read_tail(uri: str, size: int) -> bytes:
    length = stamp(uri).size or 0
    with blaming(uri):
        return bytes(_filesystem(uri).cat_file(uri, start=max(length - size, 0)))[-size:]
