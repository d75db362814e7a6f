"""Streaming BAM, CRAM and SAM, and telling which references a file was aligned to."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path

import pysam

from lake.errors import InputError, Unavailable, first_few
from lake.formats import addresses, bam, sources
from lake.formats.fasta import Contigs, format_fasta

ENDINGS = (".bam", ".cram", ".sam")

Header = Mapping[str, tuple[int, str | None]]
"""Each contig's length and, where it is known, the MD5 of its sequence."""

_BGZF_START = b"\x1f\x8b\x08\x04"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_CRAM_END_LENGTH = 38
_SAM_FIELDS = 11


def header_of(contigs: Contigs) -> Header:
    return {
        name: (len(letters), hashlib.md5(letters, usedforsecurity=False).hexdigest())
        for name, letters in contigs
    }


def read_header(uri: str) -> Header:
    with sources.blaming(uri), _open(uri, None) as file:
        checksums = {line["SN"]: line.get("M5", "") for line in file.header.to_dict().get("SQ", [])}
        # A BAM's records number contigs by this list, whatever the order of its header's text.
        listed = zip(file.references, file.lengths, strict=True)
        header = {
            name: (length, checksums.get(name, "").lower() or None) for name, length in listed
        }
    if not header:
        raise InputError(f"{uri}: its header lists no contigs; give unaligned reads as FASTQ")
    return header


def mismatch(header: Header, reference: Header) -> str | None:
    """Say why a file with `header` was not aligned to `reference`. It may have other contigs too.

    >>> mismatch({"a": (5, None), "b": (9, None)}, {"a": (6, "0f")})
    "its contig 'a' has 5 bases, not 6"
    """
    if missing := [name for name in reference if name not in header]:
        return f"its header has {first_few(list(header), 2)} but not {first_few(missing, 2)}"
    for name, (length, checksum) in reference.items():
        its_length, its_checksum = header[name]
        if its_length != length:
            return f"its contig {name!r} has {its_length} bases, not {length}"
        if its_checksum not in (None, checksum):
            return f"its contig {name!r} has another sequence, by its MD5"
    return None


def record_chunks(uri: str, contigs: Contigs) -> Iterator[bytes]:
    """A file's records as uncompressed BAM, cut anywhere. A CRAM is decoded against `contigs`."""
    with sources.blaming(uri), tempfile.TemporaryDirectory() as folder:
        _check_end(uri)
        with _open(uri, None) as file:
            is_bam, is_cram = file.is_bam, file.is_cram
        fasta = Path(folder, "reference.fasta")
        if is_cram:
            fasta.write_bytes(format_fasta(contigs))
        try:
            if is_bam:
                with sources.open_decompressed(uri) as stream:
                    yield from bam.record_chunks(stream)
            else:
                with _open(uri, str(fasta) if is_cram else None) as file:
                    yield from _as_bam(file, Path(folder, "part.bam"))
        except Exception as error:  # Each codec has error classes of its own.
            if isinstance(error, Unavailable | MemoryError) or sources.is_the_systems(error):
                raise
            other = ", or has reads on contigs that no reference in the lake has" * is_cram
            raise InputError(f"{uri}: truncated or corrupt{other} ({error})") from error


def _as_bam(file: pysam.AlignmentFile, part: Path) -> Iterator[bytes]:
    """Have htslib convert some records at a time."""
    # Each part repeats the header, which for a gene catalogue is larger than most chunks.
    size = bam.CHUNK_BYTES + 1000 * file.nreferences
    while record := next(file, None):
        with pysam.AlignmentFile(str(part), "wbu", template=file) as output:
            room = size
            while record:
                room -= output.write(record)
                record = next(file, None) if room > 0 else None
        with sources.open_decompressed(str(part)) as stream:
            yield from bam.record_chunks(stream)


def _check_end(uri: str) -> None:
    """htslib reads a file that was cut between two blocks as if it were whole."""
    with sources.open_raw(uri) as raw:
        start = raw.read(4)
    tail = sources.read_tail(uri, 1 << 16)
    if start == _BGZF_START:
        whole = tail.endswith(_BGZF_END)
    elif start == b"CRAM":
        whole = b"EOF" in tail[-_CRAM_END_LENGTH:]
    else:
        # A SAM line that was cut among its optional fields still parses.
        whole = not start.startswith(b"@") or tail.split(b"\n")[-1].count(b"\t") < _SAM_FIELDS
    if not whole:
        raise InputError(f"{uri}: truncated; its end-of-file marker is missing")


@contextmanager
def _open(uri: str, fasta: str | None) -> Iterator[pysam.AlignmentFile]:
    pysam.set_verbosity(0)
    # Without this, htslib may ask a public server for a CRAM's reference.
    os.environ.setdefault("REF_PATH", os.devnull)
    with _local_path(uri) as path:
        try:
            with warnings.catch_warnings(action="ignore"):  # _check_end reports truncation.
                file = pysam.AlignmentFile(
                    path, check_sq=False, ignore_truncation=True, reference_filename=fasta
                )
        except (FileNotFoundError, PermissionError):
            raise
        except (OSError, ValueError) as error:
            raise InputError(f"{uri}: truncated, or not BAM, CRAM or SAM") from error
        try:
            yield file
        finally:
            with suppress(OSError):  # Closing reports a failed read a second time.
                file.close()


@contextmanager
def _local_path(uri: str) -> Iterator[str]:
    """htslib needs a real file, so a remote one is fed to it through a pipe."""
    if addresses.is_local(uri):
        yield uri
        return
    outlet, inlet = os.pipe()

    def feed() -> None:
        with (
            suppress(BrokenPipeError),
            os.fdopen(inlet, "wb") as pipe,
            sources.open_raw(uri) as raw,
        ):
            shutil.copyfileobj(raw, pipe)

    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(copy_context().run, feed)
        try:
            yield f"/dev/fd/{outlet}"
        finally:
            os.close(outlet)
            feeding.result()  # A broken transfer is the cause of whatever htslib made of it.
