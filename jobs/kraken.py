"""Running Kraken 2 on a sample's reads, and then Bracken if it and its files are there."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lake.errors import LakeError
from lake.formats.kraken_reports import read_report
from lake.kernels.compiling import lean
from lake.kernels.ranges import Folder, Share
from lake.kernels.reads import Bytes, Reads, Rows
from lake.kernels.taxon_names import UNCLASSIFIED, parse_taxon

_LEAST_FOR_BRACKEN = 10
"""Reads of a species. Bracken fails if none has as many."""
_START, _BETWEEN, _NEWLINE = np.frombuffer(b">r\n", np.uint8), ord("N"), ord("\n")


@dataclass(frozen=True)
class KrakenRules:
    kraken2_database: Folder = ""
    confidence: Share = 0.05


def profile_reads(batches: Iterable[Reads], rules: KrakenRules) -> tuple[str, Counter[str]]:
    """The last program that ran, and the fragments of each lineage."""
    if not shutil.which("kraken2"):
        raise LakeError("kraken2 is not installed on this worker")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Bracken's script does not quote its paths.
        (folder / "db").symlink_to(rules.kraken2_database)
        if not (folder / "db/hash.k2d").exists():
            raise LakeError(
                f"{rules.kraken2_database}: this worker finds no Kraken 2 database here"
            )
        length = _run_kraken(folder, batches, rules.confidence)
        if length is None:
            return "kraken2", Counter()
        reads = _read(folder / "kraken.report")
        lengths = [
            int(re.sub(r"\D", "", p.name))
            for p in folder.glob("db/database[0-9]*mers.kmer_distrib")
        ]
        species = (n for lineage, n in reads.items() if parse_taxon(lineage).rank == "species")
        if not (
            lengths and shutil.which("bracken") and max(species, default=0) >= _LEAST_FOR_BRACKEN
        ):
            return "kraken2", reads
        return "bracken", _run_bracken(folder, min(lengths, key=lambda n: abs(n - length)), reads)


def _run_kraken(folder: Path, batches: Iterable[Reads], confidence: float) -> float | None:
    """Returns the reads' mean length, or None if there are none."""
    command = ["kraken2", "--db", "db", "--memory-mapping", "--confidence", str(confidence)]
    command += ["--report", "kraken.report", "--output", "-", "/dev/stdin"]
    bases = count = 0
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            command, 0, cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log
        )
    with process, suppress(BrokenPipeError):
        assert process.stdin
        for reads in batches:
            lengths = reads.spans["length"][reads.spans["length"] >= 0]
            bases, count = bases + int(lengths.sum()), count + len(lengths)
            fasta = np.empty(int(lengths.sum()) + (len(_START) + 2) * len(reads.spans), np.uint8)
            rest = fasta[: _as_fasta(reads.text, reads.spans, fasta)].data
            while rest:
                rest = rest[process.stdin.write(rest) :]
    if process.returncode or (count and not (folder / "kraken.report").exists()):
        raise LakeError(f"kraken2 failed: {(folder / 'log').read_text(errors='replace')[-300:]}")
    return bases / count if count else None


def _run_bracken(folder: Path, length: int, reads: Counter[str]) -> Counter[str]:
    command = ["bracken", "-d", "db", "-i", "kraken.report", "-o", "table", "-w", "bracken.report"]
    command += ["-r", str(length), "-l", "S", "-t", str(_LEAST_FOR_BRACKEN)]
    output = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    # Its script exits with 0 after some errors.
    if output.returncode or not (folder / "bracken.report").exists():
        raise LakeError(f"bracken failed: {output.stdout.decode(errors='replace')[-300:]}")
    estimates = _read(folder / "bracken.report")
    estimates[UNCLASSIFIED] += max(reads.total() - estimates.total(), 0)
    return estimates


def _read(report: Path) -> Counter[str]:
    return read_report(report.name, report.read_text(errors="replace").splitlines())


@lean
def _as_fasta(text: Bytes, spans: Rows, fasta: Bytes) -> int:
    """One record a fragment, with an N between mates, so that no k-mer spans them."""
    size = 0
    for fragment in range(len(spans)):
        for letter in _START:
            fasta[size] = letter
            size += 1
        for mate in range(2):
            span = spans[fragment, mate]
            letters, room = text[span["bases"] :], fasta[size:]
            for step in range(span["length"]):
                room[step] = letters[step]
            size += max(span["length"], 0) + 1
            fasta[size - 1] = _NEWLINE if mate else _BETWEEN
    return size
