"""Opening a file at any byte, on disk, on S3 or over HTTP, and which failures to try again."""

from __future__ import annotations

import http.client
import os
import random
import re
import ssl
import stat
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from time import sleep
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import quote

from lake.errors import InputError, Unavailable
from lake.formats.addresses import is_local

Result = TypeVar("Result")

_RETRIES, _FIRST_PAUSE, _LONGEST_PAUSE = 5, 0.5, 120
_TIMEOUT_SECONDS = 120
_S3_BLOCK_BYTES = 16 << 20
_BUSY = (408, 425, 429)
_NO_HEAD = (403, 405, 501)


class Stamp(NamedTuple):
    """What tells one state of a file from another without reading it."""

    size: int | None
    version: str


class Connection(NamedTuple):
    stream: IO[bytes]
    stamp: Stamp
    start: int
    """Where the stream is in the file. A server may ignore the offset that was asked for."""
    md5: str | None = None
    """The store's own checksum."""

    def read(self, size: int) -> bytes:
        """Over HTTP, only what has arrived, so that a break loses none of it."""
        if isinstance(self.stream, http.client.HTTPResponse):
            return self.stream.read1(size)
        return self.stream.read(size)


def connect(uri: str, offset: int) -> Connection:
    if is_local(uri):
        file = Path(uri).open("rb", 0)  # noqa: SIM115
        if offset:
            file.seek(offset)
        return Connection(file, Stamp(None, ""), offset)
    if uri.startswith("s3://"):
        return _connect_s3(uri, offset)
    response = request(uri, {"Range": f"bytes={offset}-"} if offset else {})
    found = _stamp_of(response)
    if response.status != 206:
        return Connection(response, found, 0)
    part = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
    if not part or int(part[1]) > offset:
        response.close()
        raise Unavailable(f"{uri}: the server sent another part than was asked for")
    size = None if part[2] == "*" else int(part[2])
    return Connection(response, found._replace(size=size), int(part[1]))


def look_at(uri: str) -> Stamp:
    if is_local(uri):
        facts = os.stat(uri)  # noqa: PTH116  A refresh does this for every local read file.
        if not stat.S_ISREG(facts.st_mode):
            raise InputError(f"{uri}: not a regular file")
        return Stamp(facts.st_size, str(facts.st_mtime))
    if uri.startswith("s3://"):
        head = _head_s3(uri)
        return Stamp(head["ContentLength"], head["ETag"])
    try:
        response = request(uri, {}, "HEAD")
    except urllib.error.HTTPError as error:
        if error.code not in _NO_HEAD:
            raise
        error.close()
        response = request(uri, {})
    with response:
        return _stamp_of(response)


def request(url: str, headers: dict[str, str], method: str = "GET") -> http.client.HTTPResponse:
    spelt = quote(url, safe="%/:=&?~#+!$,;'@()*[]")
    asking = urllib.request.Request(spelt, None, {"User-Agent": "strainlake"} | headers)
    asking.method = method
    response: http.client.HTTPResponse = _opener().open(asking, timeout=_TIMEOUT_SECONDS)
    return response


def retried(uri: str, attempt: Callable[[], Result]) -> Result:
    """Try again after growing pauses, for as long as the failure is of a kind that passes."""
    retries = 0 if is_local(uri) else _retries()
    for failures in range(retries + 1):
        try:
            return attempt()
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Each transport has error classes of its own.
            cause, passing, asked = _diagnose(error)
            if not passing or failures == retries:
                tries = f" after {failures + 1} tries" if failures else ""
                raise Unavailable(f"{uri}: {cause}{tries}") from error
            pause = max(random.uniform(0.5, 1) * _FIRST_PAUSE * 2**failures, asked)
            sleep(min(pause, _LONGEST_PAUSE))
    raise AssertionError


def _retries() -> int:
    if not (given := os.environ.get("STRAINLAKE_RETRIES", str(_RETRIES))).isdecimal():
        raise Unavailable(f"STRAINLAKE_RETRIES must be a whole number, not {given!r}")
    return int(given)


def _diagnose(error: Exception) -> tuple[str, bool, float]:
    """The cause, whether it may pass within seconds, and the pause that the server asks for."""
    if isinstance(error, urllib.error.HTTPError):
        with error:
            if error.code in (404, 410):
                return f"no such file (HTTP {error.code})", False, 0
            said = ""
            if error.code == 400:  # An API says here what it did not like.
                with suppress(OSError, http.client.HTTPException):
                    said = f": {' '.join(error.read(300).decode(errors='replace').split())}"
            passing = error.code >= 500 or error.code in _BUSY
            asked = _seconds(error.headers.get("Retry-After", ""))
            return f"HTTP {error.code} {error.reason}{said}", passing, asked
    if isinstance(error, FileNotFoundError):
        return "no such file", False, 0
    reason = error.reason if isinstance(error, urllib.error.URLError) else error
    cause = getattr(reason, "strerror", None) or str(reason) or type(reason).__name__
    lasting = isinstance(reason, PermissionError | ssl.SSLCertVerificationError)
    return f"cannot be read: {cause}", not lasting, 0


def _seconds(retry_after: str) -> float:
    """
    >>> _seconds("3"), _seconds("Thu, 01 Jan 1970 00:00:00 GMT") < 0, _seconds("")
    (3.0, True, 0)
    """
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    return 0


def _stamp_of(response: http.client.HTTPResponse) -> Stamp:
    length = response.headers.get("Content-Length", "")
    version = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
    return Stamp(int(length) if length.isdecimal() else None, version)


@cache
def _opener() -> urllib.request.OpenerDirector:
    """One context serves all requests: loading the certificates takes longer than most of them."""
    return urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=ssl.create_default_context())
    )


def _s3() -> Any:
    import fsspec

    return fsspec.filesystem("s3", use_listings_cache=False)


def _head_s3(uri: str) -> dict[str, Any]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    if not key:
        raise InputError(f"{uri}: not a regular file")
    return dict(_s3().call_s3("head_object", Bucket=bucket, Key=key))


def _connect_s3(uri: str, offset: int) -> Connection:
    head = _head_s3(uri)
    file = _s3().open(uri, "rb", block_size=_S3_BLOCK_BYTES)
    file.seek(offset)
    # An ETag is the MD5, but for uploads in parts, managed keys and directory buckets.
    plain = head.get("ServerSideEncryption", "AES256") == "AES256" and "--x-s3/" not in uri
    md5 = re.fullmatch(r'"?([0-9a-f]{32})"?', head["ETag"]) if plain else None
    stamp = Stamp(head["ContentLength"], head["ETag"])
    return Connection(file, stamp, offset, md5[1] if md5 else None)
