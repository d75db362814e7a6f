"""File reports from ENA's portal API, which lists the runs of SRA and DDBJ too."""

from __future__ import annotations

import hashlib
import json
import os
import re
import threading
import time
from typing import NamedTuple
from urllib.parse import urlencode

from lake.errors import InputError, Unavailable, refuse_credentials
from lake.formats.connections import request, retried

ACCESSION = re.compile(r"(?:PRJ[EDN][A-Z]|SAM[EDN][A-Z]?|[SED]R[PSXRA])\d+", re.I)
STUDY = re.compile(r"(?:PRJ[EDN][A-Z]|[SED]R[PA])\d+")
RUN = re.compile(r"[SED]RR\d+", re.I)
THREADS = 8

_PORTAL = "https://www.ebi.ac.uk/ena/portal/api"
_REQUESTS_PER_SECOND = 20
"""ENA allows 50, which others behind the same address may share."""
_MAX_BYTES = 10**9
_FAILURES_OF_AN_OUTAGE = 16

Record = dict[str, str]


class Report(NamedTuple):
    digest: str
    runs: list[Record] | None
    """Each run's fields that are not empty, or None if the report is the one already known."""


class Portal:
    """Safe for threads. Once ENA is plainly down, it stops asking."""

    def __init__(self) -> None:
        self._address = os.environ.get("STRAINLAKE_ENA_URL", _PORTAL).rstrip("/")
        self._turn, self._due = threading.Lock(), 0.0
        self._failures: list[str] = []

    def report(self, accession: str, known: str | None = None) -> Report:
        refuse_credentials(self._address)
        if len(failures := self._failures) >= _FAILURES_OF_AN_OUTAGE:
            raise Unavailable(f"{accession}: ENA is not answering ({failures[-1]})")
        # The portal has no offset to page by. Without a limit, it streams every row.
        query = {"accession": accession, "result": "read_run", "fields": "all", "format": "json"}
        url = f"{self._address}/filereport?{urlencode(query | {'limit': 0})}"
        label = f"{accession} at {self._address}"
        try:
            report = retried(label, lambda: self._fetch(url, accession, known))
        except Unavailable as error:
            # A refusal concerns one accession.
            if not 400 <= getattr(error.__cause__, "code", 0) <= 404:
                self._failures.append(str(error).removeprefix(f"{label}: "))
            raise
        self._failures = []
        return report

    def _fetch(self, url: str, accession: str, known: str | None) -> Report:
        with self._turn:
            time.sleep(max(self._due - time.monotonic(), 0))
            self._due = time.monotonic() + 1 / _REQUESTS_PER_SECOND
        body = bytearray()
        with request(url, {}) as response:
            while chunk := response.read(1 << 20):
                body += chunk
                if len(body) > _MAX_BYTES:
                    raise InputError(f"{accession}: its report is over {_MAX_BYTES // 10**6} MB")
            if response.length:
                raise ConnectionError("the report was cut short")
        if (digest := hashlib.sha256(body).hexdigest()) == known:
            return Report(digest, None)
        # Unlike TSV, JSON shows a report that ended early behind a status of 200.
        try:
            runs = json.loads(body.strip() or b"[]", object_pairs_hook=_filled)
        except (ValueError, RecursionError):
            runs = None
        if not isinstance(runs, list) or not all(
            isinstance(run, dict) and "run_accession" in run for run in runs
        ):
            raise ConnectionError(f"not a whole report; it ends {bytes(body[-80:])!r}")
        return Report(digest, runs)


def _filled(pairs: list[tuple[str, object]]) -> Record:
    return {name: text for name, value in pairs if value and (text := str(value).strip())}
