"""Streaming a file whole: a broken transfer is resumed, and its size and checksum are verified."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from lake.errors import Damaged, InputError, Unavailable
from lake.formats.addresses import is_local
from lake.formats.connections import Connection, Stamp, connect, retried

_MOST_CONNECTIONS = 1000
_DRAIN_BYTES = 1 << 20


class Listed(NamedTuple):
    """What a listing, or the lake, says of a file."""

    size: int | None = None
    md5: str | None = None


@dataclass
class _Expectations:
    files: Mapping[str, Listed]
    transfers: list[Transfer] = field(default_factory=list)


_expected: ContextVar[_Expectations | None] = ContextVar("expected", default=None)


@contextmanager
def expecting(files: Mapping[str, Listed]) -> Iterator[None]:
    """Hold these files to what is listed for them, whichever reader opens them in this block."""
    token = _expected.set(expectations := _Expectations(files))
    try:
        yield
    except InputError as error:
        # A reader trips over damage long before the checksum is due. Only the rest of the file
        # tells whether the fault is the transfer's, and so worth another try.
        if not isinstance(error, Unavailable):
            by_progress = sorted(expectations.transfers, key=lambda its: its.offset)
            for transfer in {its.uri: its for its in by_progress}.values():
                transfer.drain()
        raise
    finally:
        _expected.reset(token)


class Transfer(io.RawIOBase):
    """A nameless, unseekable stream, so that a file's content alone tells its compression."""

    def __init__(self, uri: str, offset: int = 0) -> None:
        self.uri, self.offset = uri, offset
        self._whole, self._ended = not offset, False
        self._listed = Listed()
        if (expectations := _expected.get()) and self._whole:
            self._listed = expectations.files.get(uri, Listed())
            expectations.transfers.append(self)
        self._md5, self._digest = self._listed.md5, hashlib.md5(usedforsecurity=False)
        self._stamp: Stamp | None = None
        self._connection: Connection | None = None
        self._connections = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        filled = 0
        while filled < len(buffer) and not self._ended:
            # Each read has tries of its own, so a transfer lasts as long as it gets anywhere.
            chunk = retried(self.uri, partial(self._read, len(buffer) - filled))
            buffer[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
            self.offset += len(chunk)
            if self._md5:
                self._digest.update(chunk)
                if not chunk and (found := self._digest.hexdigest()) != self._md5:
                    raise Damaged(
                        f"{self.uri}: wrong checksum; its MD5 is {found}, not {self._md5}"
                    )
            self._ended = not chunk
        return filled

    def drain(self) -> None:
        """Read on to the end, if that can show the transfer to be at fault."""
        if self._md5:
            room = memoryview(bytearray(_DRAIN_BYTES))
            try:
                while self.readinto(room):
                    pass
            finally:
                self._disconnect()
        elif self._stamp and self._stamp.size is None and not is_local(self.uri) and self._ended:
            raise Damaged(f"{self.uri}: malformed, or cut short; the server does not give its size")

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _read(self, size: int) -> bytes:
        try:
            connection = self._connection or self._connect()
            chunk = connection.read(size)
            total = connection.stamp.size
            if not chunk and total is not None and self.offset < total:
                raise ConnectionError(f"cut short at byte {self.offset:,} of {total:,}")
        except BaseException:
            self._disconnect()
            raise
        return chunk

    def _connect(self) -> Connection:
        if (count := self._connections + 1) > _MOST_CONNECTIONS:
            raise Unavailable(f"{self.uri}: the transfer broke {_MOST_CONNECTIONS:,} times")
        self._connections = count
        self._connection = connection = connect(self.uri, self.offset)
        stamp, listed = connection.stamp, self._listed
        if self._stamp is None:
            self._stamp = stamp
            self._md5 = listed.md5 or (connection.md5 if self._whole else None)
        # Mirrors differ in their ETags, so a listed checksum has the last word.
        if not listed.md5:
            if stamp != self._stamp:
                raise Unavailable(f"{self.uri}: changed while it was being read")
            check_size(self.uri, stamp.size, listed.size)
        position = connection.start
        while position < self.offset:
            if not (skipped := connection.read(min(self.offset - position, _DRAIN_BYTES))):
                raise ConnectionError(f"cut short at byte {position:,}")
            position += len(skipped)
        return connection

    def _disconnect(self) -> None:
        if self._connection:
            with suppress(OSError):
                self._connection.stream.close()
            self._connection = None


def check_size(uri: str, found: int | None, recorded: int | None) -> None:
    """An emptied file would pass for a sample without reads, and replace a true result."""
    if recorded and found not in (recorded, None):
        raise Unavailable(f"{uri}: has {found} bytes, and had {recorded} when it was recorded")
