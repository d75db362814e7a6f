"""References and assemblies."""

from __future__ import annotations

import re
from collections.abc import Iterable

from lake.errors import InputError, first_few, repeats
from lake.formats import texts

ENDINGS = (".fasta", ".fa", ".fna", ".fas", ".fsa", ".fsa_nt", ".mfa", ".seq")
MAX_BYTES = 100 * 10**6

Contigs = list[tuple[str, bytes]]

_NUCLEOTIDES = b"ACGTNRYSWKMBDHVX-"


def read_fasta(uri: str) -> Contigs:
    """Read contigs in upper case. Ambiguity codes are kept, since a CRAM's checksums cover them."""
    text = texts.read_text(uri, MAX_BYTES).strip()
    if not text.startswith(">"):
        raise InputError(
            f"{uri}: not FASTA; " + ("it must start with '>'" if text else "it is empty")
        )
    contigs = parse_fasta(text.encode())
    for name, letters in contigs:
        if odd := letters.translate(None, _NUCLEOTIDES):
            shown = odd.decode(errors="replace")[0]
            raise InputError(f"{uri}: contig {name!r} has {shown!r}, which is not a DNA base")
    if not any(letters for _, letters in contigs):
        raise InputError(f"{uri}: has no sequence")
    return [(name, letters) for name, letters in contigs if letters]


def read_reference(uri: str) -> Contigs:
    """Read a FASTA whose contig names must identify positions."""
    contigs = read_fasta(uri)
    names = [name for name, _ in contigs]
    if "" in names:
        raise InputError(f"{uri}: a contig has no name")
    if repeated := repeats(names):
        raise InputError(f"{uri}: more than one contig is named {first_few(repeated)}")
    return contigs


def parse_fasta(content: bytes) -> Contigs:
    """
    >>> parse_fasta(b">a first\\nac\\n\\nGT\\n>b\\nN\\n")
    [('a', b'ACGT'), ('b', b'N')]
    """
    contigs = []
    for record in re.split(rb"\n[ \t]*>", content[1:]):
        header, _, body = record.partition(b"\n")
        name = b"".join(header.split()[:1]).decode()
        contigs.append((name, body.translate(None, b" \t\n").upper()))
    return contigs


def format_fasta(contigs: Iterable[tuple[str, bytes]]) -> bytes:
    return b"".join(b">%s\n%s\n" % (name.encode(), letters) for name, letters in contigs)
