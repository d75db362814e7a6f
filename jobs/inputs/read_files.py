"""The lake's record of a read file: where it is, its stamp and, for a BAM, its contigs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from lake.errors import InputError
from lake.formats import alignments, fastq, sources
from lake.store.location import Location, object_digest


def describe_runs(
    key: Mapping[str, str],
    runs: Iterable[Mapping[str, str]],
    stored: Iterable[Mapping[str, Any]],
    headers: dict[str, bytes],
) -> list[dict[str, Any]]:
    """The records of one sample's or isolate's files, given those that the lake has for it."""
    known = {(record["role"], record["uri"]): record for record in stored}
    # Numbering runs by their files makes the order of a sheet's rows irrelevant.
    return [
        {**key, "run": number, "role": role} | describe(uri, role, known.get((role, uri)), headers)
        for number, run in enumerate(sorted(sorted(run.items()) for run in runs), 1)
        for role, uri in run
    ]


def describe(
    uri: str, role: str, known: Mapping[str, Any] | None, headers: dict[str, bytes]
) -> dict[str, Any]:
    """Return a file's `uri`, `size`, `version` and `header`, and put its header in `headers`.

    A known file that has been deleted or emptied keeps its record, and so its results.
    """
    try:
        stamp = sources.stamp(uri)
    except InputError:
        if known is None:
            raise
        stamp = None
    unchanged = known and stamp in (None, (known["size"], known["version"]))
    if known and (unchanged or sources.is_empty(uri)):
        return {name: known[name] for name in ("uri", "size", "version", "header")}
    assert stamp is not None
    if stamp.size == 0 and not sources.file_name(uri).lower().endswith(fastq.ENDINGS):
        raise InputError(f"{uri}: truncated; it has 0 bytes")
    digest = None
    if role == "bam":
        content = json.dumps(alignments.read_header(uri)).encode()
        digest = object_digest(content)
        headers[digest] = content
    return {"uri": uri, "size": stamp.size, "version": stamp.version, "header": digest}


def load_header(location: Location, digest: str, unsaved: Mapping[str, bytes]) -> alignments.Header:
    listed = json.loads(unsaved.get(digest) or location.get_object(digest))
    return {name: (length, checksum) for name, (length, checksum) in listed.items()}
