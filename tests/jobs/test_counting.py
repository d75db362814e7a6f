"""Pileups from files, against samtools and minimap2."""

import functools
import gzip
import http.server
import random
import shutil
import subprocess
import threading
from collections import defaultdict

import fsspec
import numpy as np
import pysam
import pytest
from xopen import xopen

import lake
from benchmarks.pileups import pileup_of
from benchmarks.read_accuracy import gut_pairs
from lake.formats.fasta import format_fasta, read_reference
from lake.kernels.sequences import Genome, decode, reverse_complement
from lake.kernels.simulation import random_genome
from tests.mpileup import mpileup_counts


def improper_overlaps(bam, genome):
    """The sites at which samtools counts both mates."""
    spans = defaultdict(list)
    with pysam.AlignmentFile(bam) as file:
        for read in file:
            if not read.is_unmapped and not read.is_proper_pair and read.mapping_quality >= 30:
                offset = genome.bounds[genome.names.index(read.reference_name)]
                spans[read.query_name].append(
                    (offset + read.reference_start, offset + read.reference_end)
                )
    overlaps = np.zeros(len(genome), bool)
    for one, two in (pair for pair in spans.values() if len(pair) == 2):
        overlaps[max(one[0], two[0]) : min(one[1], two[1])] = True
    return overlaps


@pytest.fixture(scope="module")
def real(data):
    return data / "reads/two_contigs.bam", read_reference(str(data / "reads/two_contigs.fasta"))


@pytest.fixture(scope="module")
def gut(data, samtools, minimap2, tmp_path_factory):
    """Real reads on 178 contigs: minimap2's primary alignments, the contigs, and the FASTQ."""
    folder = tmp_path_factory.mktemp("gut")
    fasta = data / "reads/gut_contigs.fasta.gz"
    fastq = gut_pairs(data / "reads", folder, 2500)
    command = [minimap2, "-ax", "sr", "-o", folder / "all.sam", fasta, *fastq]
    subprocess.run(command, check=True, capture_output=True)
    samtools("view", "-F", "0x900", "-o", folder / "primary.bam", folder / "all.sam")
    samtools("sort", "-o", folder / "gut.bam", folder / "primary.bam")
    return folder / "gut.bam", read_reference(str(fasta)), fastq


@pytest.mark.parametrize("case", ["real", "gut"])
def test_real_reads_equal_samtools_on_each_strand(case, request):
    bam, contigs, *_ = request.getfixturevalue(case)
    genome = Genome.from_contigs(contigs)
    ours, theirs = pileup_of(contigs, bam).tally.counts(), mpileup_counts(bam, genome)
    doubled = improper_overlaps(bam, genome)
    assert theirs[~doubled].sum() > 100_000
    assert np.array_equal(ours[~doubled], theirs[~doubled])
    assert ours[doubled].sum() < theirs[doubled].sum()


def test_real_reads_equal_the_installed_samtools(real, samtools):
    bam, contigs = real
    genome = Genome.from_contigs(contigs)
    surplus = mpileup_counts(bam, genome, samtools) - pileup_of(contigs, bam).tally.counts()
    surplus[improper_overlaps(bam, genome)] = 0
    # samtools 1.16 also counts both mates at the first base after a deletion in the right-hand
    # one. This file has one such site.
    assert surplus[genome.bounds[1] + 4829].sum() in (0, 1)
    assert not np.delete(surplus, genome.bounds[1] + 4829, axis=0).any()


def test_the_pileups_view_equals_samtools(real, samtools, scheduler, tmp_path):
    bam, contigs = real
    # Lower case and ambiguity codes in the reference change no count.
    name, letters = contigs[0]
    contigs = [(name, letters[:100].lower() + b"NNRY" + letters[104:]), contigs[1]]
    (tmp_path / "ref.fa").write_bytes(format_fasta(contigs))
    opened = lake.open(tmp_path / "lake")
    opened.add_reference("r", tmp_path / "ref.fa")
    opened.add_samples("c", bam)
    assert opened.refresh(scheduler=scheduler).done == {"pileup": 1}

    genome = Genome.from_contigs(contigs)
    counts = np.zeros((len(genome), 12), int)
    by_strand = ", ".join(f"{b}_{strand}" for strand in ("forward", "reverse") for b in "acgt")
    query = f"select contig, pos, a, c, g, t, {by_strand} from pileups"
    for contig, position, *row in opened.sql(query).fetchall():
        counts[genome.bounds[genome.names.index(contig)] + position - 1] = row
    theirs, same = mpileup_counts(bam, genome), ~improper_overlaps(bam, genome)
    assert np.array_equal(counts[same, :4], theirs.sum(axis=1)[same])
    assert np.array_equal(counts[same, 4:], theirs.reshape(-1, 8)[same])
    ambiguous = opened.sql("select pos from pileups where ref = 'N' and depth > 0 order by pos")
    assert ambiguous.fetchall() == [(101,), (102,), (103,), (104,)]

    ((total, kept, depth, breadth),) = opened.sql(
        "select reads_total, reads_kept, depth, breadth from coverage"
    ).fetchall()
    assert total == int(samtools("view", "-c", bam))
    assert kept == int(samtools("view", "-c", "-q30", bam))
    depths = counts[:, :4].sum(axis=1)
    assert (depth, breadth) == pytest.approx((depths.mean(), (depths > 0).mean()))


def test_overlapping_mates_with_indels_and_clips_equal_samtools(samtools, tmp_path):
    rng = random.Random(1)
    contigs = [("c", b"A" * 20_000)]
    lines = ["@SQ\tSN:c\tLN:20000"]
    for number in range(3000):
        starts = [place := rng.randrange(1, 19_800), place + rng.randrange(30)]
        gapped = rng.randrange(2)
        for mate, flag in enumerate(rng.choice([(99, 147), (163, 83)])):
            clip, left, right, gap = (
                rng.randrange(1, 5),
                rng.randrange(5, 20),
                20,
                rng.randrange(1, 4),
            )
            kind = rng.choice("ID") if mate == gapped else "I"
            length = clip + left + right + gap * (kind == "I")
            bases = "".join(rng.choices("AAAACN", k=length))
            qualities = "".join(rng.choices("#(-1II", k=length))
            cigar = f"{clip}S{left}M{gap}{kind}{right}M"
            fields = [f"r{number}", flag, "c", starts[mate], 60, cigar, "=", starts[1 - mate], 0]
            lines.append("\t".join(map(str, [*fields, bases, qualities])))
    (tmp_path / "a.sam").write_text("\n".join(lines))
    samtools("sort", "-o", tmp_path / "a.bam", tmp_path / "a.sam")
    theirs = mpileup_counts(tmp_path / "a.bam", Genome.from_contigs(contigs))
    assert np.array_equal(pileup_of(contigs, tmp_path / "a.sam").tally.counts(), theirs)


def test_each_read_is_kept_or_dropped_for_one_reason(tmp_path):
    def line(name, flag, contig="c", mapq=60, bases="AAAA", qualities="IIII"):
        return f"{name}\t{flag}\t{contig}\t1\t{mapq}\t4M\t=\t1\t0\t{bases}\t{qualities}\n"

    (tmp_path / "a.sam").write_text(
        "@SQ\tSN:other\tLN:9\n@SQ\tSN:c\tLN:4\n"
        + line("improper", 65, mapq=30)
        + line("improper", 129)
        + line("no qualities", 0, qualities="*")
        + line("poor", 0, mapq=29)
        + line("unmapped", 4)
        + line("elsewhere", 0, contig="other")
        + line("duplicate", 1024)
        + line("failed", 512)
        + line("no bases", 0, bases="*", qualities="*")
        + line("secondary", 256)
        + line("supplementary", 2048)
    )
    pileup = pileup_of([("c", b"AAAA")], tmp_path / "a.sam")
    assert +pileup.reads == {
        "kept": 3,
        "low_mapq": 1,
        "unmapped": 2,
        "duplicate": 1,
        "qc_failed": 2,
    }
    assert pileup.tally.counts().sum(axis=(1, 2)).tolist() == [2] * 4


@pytest.fixture(scope="module")
def forms(real, samtools, tmp_path_factory):
    """The real BAM saved in other ways, none with an index."""
    bam, contigs = real
    folder = tmp_path_factory.mktemp("forms")
    (folder / "ref.fa").write_bytes(format_fasta(contigs))
    samtools("view", "-C", "-T", folder / "ref.fa", "-o", folder / "a.cram", bam)
    (folder / "ref.fa").unlink()
    samtools("sort", "-n", "-o", folder / "by name [1].bam", bam)
    body = samtools("view", bam).splitlines(keepends=True)
    random.Random(0).shuffle(body)
    (folder / "shuffled.sam").write_text(samtools("view", "-H", bam) + "".join(body))
    (folder / "a.sam.gz").write_bytes(gzip.compress((folder / "shuffled.sam").read_bytes()))
    return folder


@pytest.mark.parametrize("name", ["a.cram", "by name [1].bam", "shuffled.sam", "a.sam.gz"])
def test_format_and_order_change_nothing(name, forms, real):
    found, expected = pileup_of(real[1], forms / name), pileup_of(real[1], real[0])
    assert np.array_equal(found.tally.counts(), expected.tally.counts())
    assert found.reads == expected.reads


def test_reads_stream_from_s3_and_http(real, species, bucket, tmp_path):
    contigs = read_reference(str(species.fasta))
    fastq, _ = species.reads(tmp_path / "s", a=5)
    bam = shutil.copy(real[0], tmp_path / "a.bam")
    expected = pileup_of(real[1], real[0]).tally.counts(), pileup_of(contigs, fastq).tally.counts()
    for path in (bam, fastq):
        fsspec.filesystem("s3").put_file(str(path), f"{bucket}/reads/{path.name}")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            for root in (f"{bucket}/reads", f"http://127.0.0.1:{server.server_port}"):
                assert np.array_equal(
                    pileup_of(real[1], f"{root}/a.bam").tally.counts(), expected[0]
                )
                assert np.array_equal(
                    pileup_of(contigs, f"{root}/{fastq.name}").tally.counts(), expected[1]
                )
        finally:
            server.shutdown()


def test_interleaved_and_any_compression_equal_two_files(gut, tmp_path):
    _, contigs, fastq = gut
    lines = [path.read_bytes().splitlines(keepends=True)[:3200] for path in fastq]
    for mate, ending in enumerate(["bz2", "xz"]):
        with xopen(tmp_path / f"{mate}.fq.{ending}", "wb", threads=0) as file:
            file.write(b"".join(lines[mate]))
    with xopen(tmp_path / "both.fq.zst", "wb", threads=0) as file:
        for start in range(0, len(lines[0]), 4):
            file.write(b"".join(lines[0][start : start + 4] + lines[1][start : start + 4]))
    paired = pileup_of(contigs, tmp_path / "0.fq.bz2", tmp_path / "1.fq.xz")
    assert paired.reads["kept"] > 500
    assert np.array_equal(
        pileup_of(contigs, tmp_path / "both.fq.zst").tally.counts(), paired.tally.counts()
    )


@pytest.mark.parametrize("flip", [False, True])
def test_clipped_mates_keep_their_bases_in_register(flip, tmp_path):
    rng = np.random.default_rng(0)
    genome = random_genome(rng, 5000)
    mates = [genome[1000:1100], reverse_complement(genome[1300:1400])]
    for number, mate in enumerate(mates[::-1] if flip else mates):
        bases = decode(mate) + b"N" * 40
        (tmp_path / f"{number}.fq").write_bytes(b"@r\n%s\n+\n%s\n" % (bases, b"I" * 140))
    counts = pileup_of([("c", decode(genome))], tmp_path / "0.fq", tmp_path / "1.fq").tally.counts()
    expected = np.zeros_like(counts)
    for strand, sites in enumerate([np.arange(1000, 1100), np.arange(1300, 1400)]):
        expected[sites, strand, genome[sites]] = 1
    assert np.array_equal(counts, expected)
