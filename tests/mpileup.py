"""samtools' counts, as the independent answer for pileups."""

import re
from collections import Counter

import numpy as np
import pysam.samtools


def bundled_samtools(command, *arguments):
    """The current samtools, which pysam carries. A distribution's can be years older."""
    return getattr(pysam.samtools, command)(*map(str, arguments))


def mpileup_counts(bam, genome, samtools=bundled_samtools):
    """[sites, 2 strands, 4 alleles]. Without -f, samtools spells out every base."""
    counts = np.zeros((len(genome), 2, 4), np.int32)
    start = dict(zip(genome.names, genome.bounds, strict=False))
    for line in samtools("mpileup", "-A", "-B", "-q30", "-Q13", "-d0", bam).splitlines():
        contig, position, _, _, text, *_ = line.split("\t")
        pieces = re.split(r"[-+](\d+)", re.sub(r"\^.", "", text))
        after_indels = (rest[int(n) :] for n, rest in zip(pieces[1::2], pieces[2::2], strict=True))
        bases = Counter(pieces[0] + "".join(after_indels))
        counts[start[contig] + int(position) - 1] = [
            [bases[b] for b in s] for s in ("ACGT", "acgt")
        ]
    return counts
