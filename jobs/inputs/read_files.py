"""The lake's record of a read file: where it is, its stamp and, for a BAM, its contigs."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from lake.errors import InputError
from lake.formats import addresses, alignments, fastq, sources
from lake.formats.transfers import Listed
from lake.store.location import Location, object_digest

Item = TypeVar("Item")
Answer = TypeVar("Answer")

UNREADABLE = "unreadable"
"""The version of a file that could not be looked at. Its units fail, and say why."""
BY_CHECKSUM = "md5:"
"""How the version of a remote FASTQ starts, if its checksum was listed."""
_FACTS = ("uri", "size", "version", "md5", "header")
_THREADS = 8


def describe_runs(
    key: Mapping[str, str],
    runs: Iterable[Mapping[str, str]],
    stored: Iterable[Mapping[str, Any]],
    headers: dict[str, bytes],
) -> list[dict[str, Any]]:
    """The records of one isolate's files, given those that the lake has for it."""
    known = {(record["role"], record["uri"]): record for record in stored}
    described = (
        {role: describe(uri, role, known.get((role, uri)), headers) for role, uri in run.items()}
        for run in runs
    )
    return numbered(key, described)


def numbered(
    key: Mapping[str, str], runs: Iterable[Mapping[str, Mapping[str, Any]]]
) -> list[dict[str, Any]]:
    """Numbering runs by their files makes the order of a sheet's rows irrelevant."""
    ordered = sorted(runs, key=lambda run: [(role, run[role]["uri"]) for role in sorted(run)])
    return [
        {**run[role], **key, "run": number, "role": role}
        for number, run in enumerate(ordered, 1)
        for role in sorted(run)
    ]


def describe(
    uri: str,
    role: str,
    known: Mapping[str, Any] | None,
    headers: dict[str, bytes],
    listed: Listed | None = None,
) -> dict[str, Any]:
    """Return a file's `uri`, `size`, `version`, `md5` and `header`. The header joins `headers`.

    A known file that has been deleted or emptied keeps its record, and so its results.
    """
    kept = {name: known[name] for name in _FACTS} if known else {}
    md5 = listed.md5 if listed and listed.md5 else kept.get("md5")
    if md5 and role != "bam" and not addresses.is_local(uri):
        # The checksum is the version, so a study of any size is added without a request a file.
        if md5 == kept.get("md5"):
            return kept
        size, version = listed and listed.size, f"{BY_CHECKSUM}{md5}"
        return {"uri": uri, "size": size, "version": version, "md5": md5, "header": None}
    try:
        stamp = sources.stamp(uri)
    except InputError:
        if not kept:
            raise
        return kept | {"md5": md5}
    if kept and (stamp == (kept["size"], kept["version"]) or sources.is_empty(uri)):
        return kept | {"md5": md5}
    if stamp.size == 0 and not addresses.file_name(uri).lower().endswith(fastq.ENDINGS):
        raise InputError(f"{uri}: truncated; it has 0 bytes")
    digest = None
    if role == "bam":
        content = json.dumps(alignments.read_header(uri)).encode()
        digest = object_digest(content)
        headers[digest] = content
    return {"uri": uri, "size": stamp.size, "version": stamp.version, "md5": md5, "header": digest}


def for_each_file(
    look: Callable[[Item], Answer], items: Sequence[Item], asks_a_server: Callable[[Item], bool]
) -> list[Answer]:
    """Waits for servers overlap. Threads would only slow the rest."""
    pool = ThreadPoolExecutor(_THREADS)
    try:
        asked = {n: pool.submit(look, item) for n, item in enumerate(items) if asks_a_server(item)}
        return [asked[n].result() if n in asked else look(item) for n, item in enumerate(items)]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def load_header(location: Location, digest: str, unsaved: Mapping[str, bytes]) -> alignments.Header:
    listed = json.loads(unsaved.get(digest) or location.get_object(digest))
    return {name: (length, checksum) for name, (length, checksum) in listed.items()}
