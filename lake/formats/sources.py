"""Reading the bytes of users' files, wherever they are."""

from __future__ import annotations

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

from xopen import xopen

from lake.errors import InputError, LakeError, Unavailable
from lake.formats.connections import Stamp, look_at, retried
from lake.formats.transfers import Transfer

_SYSTEM_ERRORS = frozenset(
    {errno.EACCES, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENOMEM, errno.ENOSPC, errno.ESTALE}
)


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


def read_tail(uri: str, size: int) -> bytes:
    length = stamp(uri).size or 0
    with open_raw(uri, max(length - size, 0)) as stream:
        return stream.read()[-size:]
