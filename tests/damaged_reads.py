"""Count thousands of damaged files. Run it with NUMBA_BOUNDSCHECK=1: an IndexError is a fault."""

import gzip
import struct
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pysam

from benchmarks import libraries
from benchmarks.pileups import pileups_of
from lake.errors import InputError
from lake.kernels.sequences import decode
from lake.kernels.simulation import mutate, random_genome


def damage(rng, content, start, pieces):
    damaged = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at, piece = rng.integers(start, len(damaged) + 1), pieces[rng.integers(len(pieces))]
        damaged[at : at + rng.choice([len(piece), len(piece), 0, 40])] = piece
    return bytes(damaged)


def odd_reads(rng, genome):
    """Valid records of every length, with any qualities, that hang over the genome's ends."""
    letters = decode(np.concatenate([random_genome(rng, 700), genome, random_genome(rng, 700)]))
    for number in range(8):
        size = rng.choice([0, 1, 19, 20, 24, 44, 45, 63, 64, 65, 128, 150, 600, 601, 1500])
        read = letters[rng.integers(len(letters)) :][:size]
        marks = rng.choice(list(b"!#IIIII~"), len(read)).astype(np.uint8).tobytes()
        yield b"@%d\n%s\n+\n%s\n" % (number, read, marks)


def main(folder):
    rng, outcomes = np.random.default_rng(0), Counter()
    genome = random_genome(rng, 900)
    contigs = [("a", decode(genome[:500])), ("b", decode(genome[500:]))]
    library = libraries.sequence(rng, genome, 6, 80, (100, 40))
    texts = [libraries.fastq_text(library, mate) for mate in (0, 1)]

    header = {"SQ": [{"SN": name, "LN": len(letters)} for name, letters in contigs]}
    with pysam.AlignmentFile(folder / "a.bam", "wb", header=header) as file:
        start = len(str(file.header)) + 12 + 2 * 10
        for number, cigar in enumerate(["40M", "5S10M2D20M1I4M", "40S9N", "10=5N30X"] * 2):
            fields = [number // 2, 65, "b", 365 + number, 60, cigar, "=", 365, 0]
            line = "\t".join(map(str, [*fields, "A=" * 20, "I" * 40, "XB:B:I,640,1", "XZ:Z:x"]))
            file.write(pysam.AlignedSegment.fromstring(line, file.header))
    records = gzip.decompress((folder / "a.bam").read_bytes())
    numbers = [struct.pack("<i", n) for n in (-1, 0, 1, 36, 4000, 2**31 - 1, -(2**31))]

    def attempt(kind, groups, files):
        try:
            pileups_of(groups, files)
            outcomes[f"{kind} counted"] += 1
        except InputError as error:
            assert not isinstance(error.__cause__, IndexError), error
            outcomes[f"{kind} refused"] += 1

    for turn in range(600):
        paths = [folder / f"{mate}.fq" for mate in range(1 + turn % 2)]
        for path, text in zip(paths, texts, strict=False):
            damaged = damage(rng, text, 0, [b"", b"\n", b"@", b"+", b"\0", b"\r", b"N", b"\xff"])
            path.write_bytes(damaged if turn % 3 else b"".join(odd_reads(rng, genome)))
        attempt("FASTQ", [[contigs]], paths)
        with pysam.BGZFile(str(folder / "b.bam"), "wb") as file:
            file.write(damage(rng, records, start, [*numbers, b"\0", b"\xff", b"CGBI"]))
        relative = [("c", decode(mutate(rng, genome, 50)))]
        attempt("BAM", [[contigs, relative][: 1 + turn % 2]], [folder / "b.bam"])
    print(dict(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
