"""The whole job on real Chlamydia trachomatis genomes, against PHLAME's database and the truth."""

import csv
import gzip
from collections import defaultdict

import numpy as np
import pytest

import lake
from lake.formats.fasta import read_fasta
from lake.jobs.demo.study import write_pairs
from lake.kernels.sequences import Genome
from lake.kernels.simulation import read_pairs
from lake.store.schemas import TABLES
from tests.small_species import clade_members, rows
from tests.whole_lakes import HISTORY

DEEP_MIXTURES = ["mg_2x", "mg_10x", "mg_20x", "mg_10x_bowtie2"]


def table(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture(scope="module")
def genomes(data):
    return table(data / "strains/genomes.tsv")


@pytest.fixture(scope="module")
def add_inputs(data, genomes, samtools, tmp_path_factory):
    """Add PHLAME's 16 genomes with its tree, and the mixtures as BAM and as FASTQ."""
    folder, strains = tmp_path_factory.mktemp("strains"), data / "strains"
    isolates = [
        f"{row['name_in_phlame_db']},{strains}/genomes/{row['accession']}.fna.gz"
        for row in genomes
        if row["name_in_phlame_db"]
    ]
    (folder / "isolates.csv").write_text("\n".join(["genome,assembly", *isolates]))
    for name in DEEP_MIXTURES:
        samtools("collate", "-u", "-o", folder / "collated.bam", strains / f"mixtures/{name}.bam")
        mates = ["-1", folder / f"{name}_R1.fastq.gz", "-2", folder / f"{name}_R2.fastq.gz"]
        samtools("fastq", *mates, folder / "collated.bam")

    def add(uri):
        opened = lake.open(uri)
        opened.add_reference(
            "ct",
            strains / "reference.fasta.gz",
            isolates=folder / "isolates.csv",
            tree=strains / "phlame/rooted_Ct.tre",
        )
        opened.add_samples("bam", strains.glob("mixtures/*.bam"))
        opened.add_samples("fastq", folder.glob("*.fastq.gz"))
        return opened

    return add


@pytest.fixture(scope="module")
def on_disk(add_inputs, tmp_path_factory):
    opened = add_inputs(tmp_path_factory.mktemp("on_disk"))
    assert not opened.refresh().failed
    return opened


def test_phlames_clades_and_markers_are_found(on_disk, data):
    theirs = defaultdict(set)
    for line in (data / "strains/phlame/Ct_cladeIDs.txt").read_text().splitlines():
        genome, clade = line.split("\t")
        theirs[clade].add(genome)
    assert clade_members(on_disk) == theirs

    expected = {
        (row["clade"], row["contig"], int(row["pos1"]), row["allele"])
        for row in table(data / "strains/phlame/markers.tsv.gz")
    }
    found = set(rows(on_disk, "select clade, contig, pos, allele from barcodes"))
    print(f"{len(found & expected)} of {len(expected)} found, and {len(found - expected)} more")
    assert len(found & expected) >= 0.95 * len(expected)
    assert len(found - expected) <= 0.1 * len(expected)


@pytest.mark.parametrize("cohort", ["bam", "fastq"])
@pytest.mark.parametrize("sample", DEEP_MIXTURES)
def test_abundances_are_near_the_truth(on_disk, data, cohort, sample):
    truth = {
        row["clade"]: float(row["truth"])
        for row in table(data / "strains/mixtures/truth_vs_phlame.tsv")
        if row["sample"] == sample.removesuffix("_bowtie2")
    }
    where = f"cohort = '{cohort}' and sample_id = '{sample}'"
    found = dict(rows(on_disk, f"select clade, abundance from clade_calls where {where}"))
    print("LGV", truth["C.2"], found["C.2"])
    assert found == pytest.approx(truth, abs=0.04)
    assert {clade for clade in found if found[clade]} == {clade for clade in truth if truth[clade]}


def test_fastq_gives_the_abundances_of_minimap2s_alignments(on_disk):
    query = """select max(abundance) - min(abundance) from clade_calls
        where sample_id not like '%bowtie2' group by sample_id, clade having count(*) = 2"""
    differences = [difference for (difference,) in rows(on_disk, query)]
    assert len(differences) >= 21
    assert max(differences) < 0.01


def test_a_real_lineage_outside_the_database_is_novel(on_disk, genomes):
    # Half of this mixture is T2-IaJ, which has some of T2-DK's markers.
    (share,) = [g["share_C.1.2.2"] for g in genomes if g["accession"] == "GCF_000318785"]
    ((status, novel, low, high),) = rows(
        on_disk,
        "select status, novel_abundance, divergence_low, divergence_high from clade_calls "
        "where cohort = 'bam' and sample_id = 'mg_10x' and clade = 'C.1.2.2'",
    )
    assert status == "novel"
    assert novel == pytest.approx(0.5, abs=0.04)
    assert low < 1 - float(share) < high


def test_minio_and_a_running_cluster_give_the_same_rows(on_disk, add_inputs, bucket, scheduler):
    on_s3 = add_inputs(f"{bucket}/strains")
    assert not on_s3.refresh(scheduler=scheduler).failed
    for name in sorted(TABLES.keys() - set(HISTORY)):
        query = f"select count(*), bit_xor(hash(t)) from {name} as t"
        assert rows(on_s3, query) == rows(on_disk, query), name
    assert rows(on_s3, "select count(*) from clade_calls") == [(7 * 9,)]
    assert not on_s3.refresh(scheduler=scheduler).done


def test_a_real_clade_beside_a_real_novel_lineage(data, scheduler, tmp_path):
    strains, rng = data / "strains", np.random.default_rng(1)
    # T2-DK, T2-IaJ and LGV genomes, none of which is in the database.
    shares = {"GCF_002088315": 0.1, "GCF_002776955": 0.6, "GCF_006508235": 0.3}
    reads = []
    for accession, share in shares.items():
        genome = Genome.from_contigs(read_fasta(f"{strains}/genomes/{accession}.fna.gz")).codes
        reads.append(read_pairs(rng, genome, round(20 * share * len(genome) / 300)))
    opened = lake.open(tmp_path / "lake")
    classifier = strains / "phlame/Ct.classifier"
    opened.add_reference("ct", strains / "reference.fasta.gz", classifier=classifier)
    opened.add_samples("c", write_pairs(tmp_path / "s", np.concatenate(reads)))
    assert not opened.refresh(scheduler=scheduler).failed
    query = "select abundance, novel_abundance from clade_calls where clade = 'C.1.2.2'"
    (found,) = rows(opened, query)
    print(found)
    assert found == pytest.approx((0.1, 0.6), abs=0.03)
