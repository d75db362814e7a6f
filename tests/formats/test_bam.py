"""The BAM reader, against pysam."""

import gzip
import io
import random
from collections import defaultdict

import numpy as np
import pysam
import pytest

from benchmarks.pileups import pileup_of
from lake.formats import bam
from lake.kernels.reads import ABSENT
from lake.kernels.sequences import decode


def records_of(path):
    return b"".join(bam.record_chunks(io.BytesIO(gzip.decompress(path.read_bytes()))))


@pytest.fixture(scope="module")
def shuffled(data, tmp_path_factory):
    """The real BAM in random order with some mates gone, and its fragments."""
    path, rng = tmp_path_factory.mktemp("bam") / "a.bam", random.Random(0)
    fragments = defaultdict(list)
    with (
        pysam.AlignmentFile(data / "reads/two_contigs.bam") as source,
        pysam.AlignmentFile(path, "wb", template=source) as copy,
    ):
        for read in rng.sample(list(source), 1500):
            copy.write(read)
            bases, marks = read.query_sequence.encode(), bytes(read.query_qualities)
            place = read.reference_id, read.reference_start, read.is_reverse
            fragments[read.query_name, read.reference_id].append((*place, bases, marks))
    return records_of(path), sorted(map(sorted, fragments.values()))


@pytest.mark.parametrize(("chunk", "most_waiting"), [(10**7, 10**7), (997, 10**7), (20_000, 1000)])
def test_mates_meet_in_any_order_however_few_may_wait(shuffled, chunk, most_waiting):
    records, expected = shuffled
    fragments, found = bam.Fragments(np.ones(2, bool), 0, most_waiting), []
    for batch in fragments.batches(
        records[at : at + chunk] for at in range(0, len(records), chunk)
    ):
        for rows in batch.rows:
            reads = [(row, slice(row["at"], row["at"] + row["length"])) for row in rows]
            found.append(
                sorted(
                    (
                        *row[["contig", "start", "reverse"]].item(),
                        decode(batch.bases[its]),
                        batch.qualities[its].tobytes(),
                    )
                    for row, its in reads
                    if row["fate"] != ABSENT
                )
            )
    assert sorted(found) == expected
    assert fragments.reads == 1500


def test_contigs_are_numbered_by_the_binary_list(tmp_path):
    header = pysam.AlignmentHeader.from_references(["a", "b"], [4, 4], add_sq_text=True)
    with pysam.AlignmentFile(tmp_path / "a.bam", "wb", header=header) as file:
        file.write(pysam.AlignedSegment.fromstring("r\t0\tb\t1\t60\t4M\t*\t0\t0\tCCCC\t*", header))
    content = gzip.decompress((tmp_path / "a.bam").read_bytes())
    with pysam.BGZFile(str(tmp_path / "b.bam"), "wb") as file:
        file.write(content.replace(b"SN:a\tLN:4\n@SQ\tSN:b", b"SN:b\tLN:4\n@SQ\tSN:a", 1))
    assert gzip.decompress((tmp_path / "b.bam").read_bytes()) != content
    counts = pileup_of([("a", b"AAAA"), ("b", b"CCCC")], tmp_path / "b.bam").tally.counts()
    assert counts.sum(axis=(1, 2)).tolist() == [0] * 4 + [1] * 4


def test_a_cigar_too_long_for_its_field_is_followed(tmp_path):
    fields = ["r", 0, "c", 1, 60, "1M1D" * 40_000 + "1M", "*", 0, 0, "C" * 40_001, "*"]
    tags = ["NM:i:3", "XZ:Z:CGBI", "XB:B:s,1,2,3"]
    line = "\t".join(map(str, fields + tags))
    (tmp_path / "a.sam").write_text(f"@SQ\tSN:c\tLN:80001\n{line}\n")
    counts = pileup_of([("c", b"C" * 80_001)], tmp_path / "a.sam").tally.counts()
    assert counts[:, 0, 1].tolist() == [1, 0] * 40_000 + [1]
