"""Bad input gets one line with the file and the cause, and leaves nothing half-written."""

import gzip
import shutil

import numpy as np
import pytest

import lake
from lake.formats.fasta import format_fasta, read_reference
from lake.jobs.demo.study import write_genome
from lake.kernels.sequences import decode
from lake.kernels.simulation import random_genome
from tests.small_species import rows

CAUSES = {
    "cut.bam": "truncated",
    "cut_between_blocks.bam": "truncated",
    "damaged.bam": "corrupt",
    "cut_cram.cram": "truncated",
    "cut_sam.sam": "truncated",
    "cut_gzip.fastq.gz": "truncated",
    "bad_checksum.fastq.gz": "CRC",
    "cut_plain.fastq": "truncated or not FASTQ",
    "fasta.fastq": "not FASTQ",
    "other_names.bam": "aligned to another reference",
    "other_length.sam": "aligned to another reference",
    "other_checksum.cram": "aligned to another reference",
    "other_bases.sam": "aligned to another reference",
    "gut_R1.fastq.gz": "mates out of step",
    "short_R2.fastq": "mates out of step",
    "vanished.bam": "no such file",
}


@pytest.fixture(scope="module")
def refreshed(data, samtools, scheduler, strainlake, tmp_path_factory):
    """One refresh of a good sample beside one sample for each fault."""
    folder = tmp_path_factory.mktemp("bad")
    good, fasta = (
        data / "reads/two_contigs.bam",
        shutil.copy(data / "reads/two_contigs.fasta", folder),
    )
    bam, sam = good.read_bytes(), samtools("view", "-h", good).encode()
    fastq = b"@r\nACGTACGT\n+\nIIIIIIII\n" * 1000
    rng = np.random.default_rng(0)
    contigs = read_reference(str(fasta))
    other = [(name, decode(random_genome(rng, len(letters)))) for name, letters in contigs]
    (folder / "other.fa").write_bytes(format_fasta(other))
    samtools("view", "-C", "-T", folder / "other.fa", "-o", folder / "other_checksum.cram", good)
    samtools("view", "-C", "-T", fasta, "-o", folder / "cut_cram.cram", good)
    contents = {
        "cut.bam": bam[: len(bam) // 2],
        "cut_between_blocks.bam": bam[: bam.index(b"\x1f\x8b\x08\x04\0\0\0\0", len(bam) // 2)],
        "damaged.bam": bam[:80_000] + bytes(100) + bam[80_100:],
        "cut_cram.cram": (folder / "cut_cram.cram").read_bytes()[:-38],
        "cut_sam.sam": sam[: sam.index(b"\tXN:", len(sam) // 2)],
        "cut_gzip.fastq.gz": gzip.compress(fastq)[:-20],
        "bad_checksum.fastq.gz": gzip.compress(fastq)[:-8] + bytes(8),
        "cut_plain.fastq": fastq[:-5],
        "fasta.fastq": b">r\nACGT\n",
        "other_names.bam": (data / "strains/mixtures/mg_0.5x.bam").read_bytes(),
        "other_length.sam": sam.replace(b"LN:5780", b"LN:5781"),
        "other_bases.sam": sam.replace(b"\t42\t150M", b"\t42\t1S149M"),
        "gut_R1.fastq.gz": (data / "reads/gut_R1.fastq.gz").read_bytes(),
        "gut_R2.fastq.gz": (data / "reads/gut_R2.fastq.gz").read_bytes(),
        "short_R1.fastq": fastq * 2,
        "short_R2.fastq": fastq,
        "vanished.bam": bam,
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    opened = lake.open(folder / "lake")
    opened.add_reference("r", fasta)
    opened.add_samples("c", [good, *(folder / name for name in {*CAUSES, *contents})])
    (folder / "vanished.bam").unlink()
    return opened, strainlake("--lake", opened.uri, "refresh", "--scheduler", scheduler)


@pytest.mark.parametrize(("name", "cause"), CAUSES.items())
def test_a_bad_read_file_gets_one_line(refreshed, name, cause):
    opened, process = refreshed
    (line,) = [line for line in process.stderr.splitlines() if f"/{name}:" in line]
    assert cause in line.split(f"/{name}:")[1]
    assert sum(error in line for (error,) in rows(opened, "select error from failures")) == 1


def test_bad_read_files_leave_no_rows_and_spare_the_good_one(refreshed, strainlake):
    opened, process = refreshed
    assert (process.returncode, process.stdout) == (1, "")
    assert "Traceback" not in process.stderr
    assert len(rows(opened, "from failures")) == len(CAUSES)
    stored = rows(opened, "select sample_id from coverage union select sample_id from pileups")
    assert stored == [("two_contigs",)]
    assert "cut.bam: truncated" in strainlake("--lake", opened.uri, "status").stdout


def test_a_mended_file_is_taken_up_by_the_next_refresh(species, scheduler, tmp_path):
    opened = species.lake(tmp_path / "lake", "")
    first, _ = species.reads(tmp_path / "s", a=1)
    whole = first.read_bytes()
    first.write_bytes(whole[:-100])
    opened.add_samples("c", first)
    assert opened.refresh(scheduler=scheduler).failed
    first.write_bytes(whole)
    assert opened.refresh(scheduler=scheduler).done == {"pileup": 1}
    assert rows(opened, "from failures") == []


FILES = {
    "a.fq": "",
    "empty.bam": "",
    "text.bam": "no alignments here",
    "unaligned.sam": "@HD\tVN:1.6\n",
    "repeated.csv": "sample_id,fastq_1\ns,a.fq\ns,a.fq\n",
    "missing.csv": "sample_id,fastq_1\ns,a.fq\nt,gone.fq\n",
    "ref.fa": ">c\nACGT\n",
    "twice.fa": ">c\nAC\n>c\nGT\n",
    "protein.faa": ">p\nMLEQ\n",
    "cut.fa.gz": gzip.compress(b">c\n" + b"ACGT" * 99)[:-9],
    "tree.nwk": "((x,y),z);",
    "broken.nwk": "((x,y),z;",
}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("add samples --cohort c repeated.csv", "repeated.csv: line 3: sample 's' is repeated"),
        ("add samples --cohort c missing.csv", "gone.fq: no such file"),
        ("add samples --cohort c gone.csv", "gone.csv: no such file"),
        ("add samples --cohort c a.fq empty.bam", "empty.bam: truncated"),
        ("add samples --cohort c text.bam", "text.bam: truncated, or not BAM"),
        ("add samples --cohort c unaligned.sam", "unaligned.sam: its header lists no contigs"),
        ("add reference --fasta ref.fa twice.fa", "twice.fa: is a file; give the reference's NAME"),
        ("add reference r ref.fa", "give its --fasta"),
        ("add reference r --fasta twice.fa", "twice.fa: more than one contig is named 'c'"),
        ("add reference r --fasta a.fq", "a.fq: not FASTA"),
        ("add reference r --fasta ref.fa ref.fa protein.faa", "protein.faa: contig 'p' has 'L'"),
        ("add reference r --fasta ref.fa cut.fa.gz", "cut.fa.gz: truncated"),
        ("add reference r --fasta ref.fa ref.fa ref.fa", "genome 'ref' is repeated"),
        ("add reference r --fasta ref.fa ref.fa --tree tree.nwk", "tree.nwk: no tip is named"),
        ("add reference r --fasta ref.fa ref.fa --tree broken.nwk", "broken.nwk: not a Newick"),
        ("refresh", "no lake here"),
        ("sql select", "no lake here"),
    ],
)
def test_refused_input_creates_no_lake(command, message, strainlake, tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    process = strainlake("--lake", "lake", *command.split(), cwd=tmp_path)
    (line,) = process.stderr.splitlines()
    assert message in line
    assert (process.returncode, process.stdout) == (2, "")
    assert not (tmp_path / "lake").exists()


def test_a_name_in_use_takes_other_content_only_on_request(species, tmp_path):
    opened = species.lake(tmp_path / "lake", "a")
    (tmp_path / "other").mkdir()
    opened.add_samples("c", species.reads(tmp_path / "s", a=1))
    other_reads = species.reads(tmp_path / "other/s", b=1)
    other_genome = write_genome(tmp_path / "other/a1.fna", species.lineages["b"])
    snapshots = rows(opened, "select count(*) from snapshots")

    with pytest.raises(lake.InputError, match="sample 's' is repeated"):
        opened.add_samples("c", other_reads)
    with pytest.raises(lake.InputError, match="another isolate named 'a1'"):
        opened.add_reference("sp", assemblies=other_genome)
    with pytest.raises(lake.InputError, match="differs from the sequence of reference 'sp'"):
        opened.add_reference("sp", other_genome, replace=True)
    species.lake(opened.uri, "a")
    assert rows(opened, "select count(*) from snapshots") == snapshots

    opened.add_samples("c", other_reads, replace=True)
    opened.add_reference("sp", assemblies=other_genome, replace=True)
    assert rows(opened, "select uri from read_files order by 1") == [(str(p),) for p in other_reads]
    assert rows(opened, "select count(*) from isolates") == [(3,)]
