"""Where a lake lives, its format version, and the inputs that it keeps by content hash."""

from __future__ import annotations

import hashlib
import json
import os
import posixpath
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from lake.errors import InputError, refuse_credentials

FORMAT_VERSION = 1
_MARKER = "strainlake.json"


@dataclass(frozen=True)
class Location:
    """A local folder or an S3 prefix.

    It holds no credential: each process takes its own from the environment, so none passes
    through the scheduler.
    """

    uri: str

    @classmethod
    def parse(cls, given: str | os.PathLike[str]) -> Location:
        text = os.fspath(given).removeprefix("file://")
        refuse_credentials(text)
        if text.startswith("s3://") and text[5:].strip("/"):
            uri = text.rstrip("/")
        elif not text or "://" in text:
            raise InputError(f"{text!r}: a lake is a folder or s3://bucket/prefix")
        else:
            uri = str(Path(text).expanduser().resolve())
        # Delta reads an address as a URL, and with any of these would use another path.
        unsafe = r"%[0-9a-fA-F]{2}|[\\^|\[\]\x00-\x1f]|/\.\.?(?=/|$)"
        odd = re.search(unsafe, uri) or (uri.startswith("s3://") and re.search("[#?]|//", uri[5:]))
        if odd:
            raise InputError(f"{uri}: Delta tables cannot live under a path with {odd[0]!r} in it")
        return cls(uri)

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith("s3://")

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        return _s3_filesystem(*self._s3_address())

    def path(self, *parts: str) -> str:
        """A path below the lake, as `filesystem` spells it."""
        return posixpath.join(self.uri.removeprefix("s3://"), *parts)

    def delta_address(self, *parts: str) -> tuple[str, dict[str, str]]:
        """The URI and storage options with which Delta reaches a path below the lake."""
        if self.is_local:
            return Path(self.path(*parts)).as_uri(), {}
        endpoint, region = self._s3_address()
        options = {"AWS_REGION": region}
        if endpoint:
            options["AWS_ENDPOINT_URL"] = endpoint
            options["AWS_ALLOW_HTTP"] = str(endpoint.startswith("http://")).lower()
        return "s3://" + self.path(*parts), options

    def _s3_address(self) -> tuple[str | None, str]:
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        if not endpoint:
            return None, _bucket_region(self.path().split("/")[0])
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return endpoint, region or "us-east-1"

    def has(self, path: str) -> bool:
        return bool(self.filesystem.get_file_info(path).type != fs.FileType.NotFound)

    def make_folder(self, path: str) -> None:
        if self.is_local:
            self.filesystem.create_dir(path)

    def files_under(self, *parts: str) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path(*parts), allow_not_found=True, recursive=True)
        return [file for file in self.filesystem.get_file_info(selector) if file.is_file]

    def discard(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(path)

    def make_durable(self, path: str) -> None:
        """Have a file on the disk before anything refers to it, in case the power fails."""
        if self.is_local:
            with Path(path).open("rb") as file:
                os.fsync(file.fileno())

    def exists(self) -> bool:
        """Whether a lake is here. One of a newer format is refused."""
        marker = self.path(_MARKER)
        if not self.has(marker):
            return False
        with self.filesystem.open_input_stream(marker) as stream:
            version = json.loads(stream.read())["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.uri}: the lake has format version {version}, and this strainlake reads up "
                f"to {FORMAT_VERSION}; upgrade strainlake"
            )
        return True

    def require(self) -> None:
        if not self.exists():
            raise InputError(f"{self.uri}: no lake here; `strainlake add` creates one")

    def create(self) -> None:
        if not self.exists():
            self._put(self.path(_MARKER), json.dumps({"format_version": FORMAT_VERSION}).encode())

    def put_object(self, content: bytes) -> str:
        """Keep a copy of an input, and return the digest that fetches it."""
        digest = object_digest(content)
        if not self.has_object(digest):
            self._put(self.object_path(digest), pa.compress(content, codec="zstd", asbytes=True))
        return digest

    def has_object(self, digest: str) -> bool:
        return self.has(self.object_path(digest))

    def get_object(self, digest: str) -> bytes:
        with self.filesystem.open_input_stream(self.object_path(digest)) as stream:
            return bytes(stream.read())  # The .zst ending makes pyarrow decompress.

    def object_path(self, digest: str) -> str:
        return self.path("objects", digest[:2], f"{digest}.zst")

    def _put(self, path: str, content: bytes) -> None:
        """Write a file that appears whole or not at all, as an S3 object does by itself."""
        self.make_folder(posixpath.dirname(path))
        target = f"{path}.{uuid.uuid4().hex}.partial" if self.is_local else path
        with self.filesystem.open_output_stream(target, compression=None) as stream:
            stream.write(content)
        if target != path:
            self.make_durable(target)
            self.filesystem.move(target, path)


def object_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def _bucket_region(bucket: str) -> str:
    return str(fs.resolve_s3_region(bucket))


@cache
def _s3_filesystem(endpoint: str | None, region: str) -> fs.FileSystem:
    return fs.S3FileSystem(endpoint_override=endpoint, region=region, allow_delayed_open=True)
