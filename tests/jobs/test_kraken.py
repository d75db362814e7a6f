"""Profiles from reads, with the real kraken2 and a database of three genomes."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import lake
from lake.formats import fastq
from lake.jobs.demo.study import write_pairs
from lake.jobs.kraken import KrakenRules, profile_reads
from lake.kernels.sequences import decode
from lake.kernels.simulation import random_genome, read_pairs
from tests.conftest import program
from tests.small_species import rows

NODES = [
    (1, 1, "no rank", "root"),
    (2, 1, "superkingdom", "Bacteria"),
    (3, 2, "genus", "Lactobacillus"),
    (4, 3, "species", "Lactobacillus iners"),
    (5, 3, "species", "Lactobacillus crispatus"),
    (6, 1, "superkingdom", "Eukaryota"),
    (7, 6, "species", "Homo sapiens"),
]
PAIRS = {4: 900, 5: 100, 7: 2000, 0: 1000}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The database, and a sample's two files."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("kraken")
    database = folder / "a database"
    (database / "taxonomy").mkdir(parents=True)
    nodes = "".join(f"{n}\t|\t{parent}\t|\t{rank}\t|\n" for n, parent, rank, _ in NODES)
    names = "".join(f"{n}\t|\t{name}\t|\t\t|\tscientific name\t|\n" for n, *_, name in NODES)
    (database / "taxonomy/nodes.dmp").write_text(nodes)
    (database / "taxonomy/names.dmp").write_text(names)
    genomes = {taxon: random_genome(rng, 20_000) for taxon in PAIRS}
    fasta = b"".join(b">g|kraken:taxid|%d\n%s\n" % (n, decode(g)) for n, g in genomes.items() if n)
    (folder / "genomes.fa").write_bytes(fasta)
    build = [program("kraken2-build"), "--db", ".", "--no-masking"]
    for step in (["--add-to-library", folder / "genomes.fa"], ["--build"]):
        subprocess.run([*build, *step], cwd=database, check=True, capture_output=True)
    reads = np.concatenate([read_pairs(rng, genomes[n], count) for n, count in PAIRS.items()])
    return database, write_pairs(folder / "s", reads)


def test_a_refresh_profiles_and_types_each_sample(study, data, scheduler, tmp_path):
    database, files = study
    (tmp_path / "empty.fq").touch()
    (tmp_path / "cut.fq.gz").write_bytes(files[0].read_bytes()[:-50])
    opened = lake.open(tmp_path / "lake")
    opened.add_samples("c", [*files, tmp_path / "empty.fq", tmp_path / "cut.fq.gz"])
    opened.add_centroids("v", data / "communities/CST_centroids_012920.csv")
    assert not opened.refresh(scheduler=scheduler).done

    opened.config("profiles.kraken2_database", str(tmp_path))
    assert all(
        "no Kraken 2 database" in e for e in opened.refresh(scheduler=scheduler).failed.values()
    )
    opened.config("profiles.kraken2_database", str(database))
    assert opened.refresh(scheduler=scheduler).done == {"profile": 2, "type": 1}
    assert rows(opened, "select sample_id, error like '%truncated%' from failures") == [
        ("cut", True)
    ]
    assert rows(opened, "select taxon, abundance from taxa_profiles order by 1") == [
        ("Lactobacillus crispatus", 0.1),
        ("Lactobacillus iners", 0.9),
    ]
    query = (
        "select source, reads, host_fraction, unclassified_fraction from profiles where n_taxa > 0"
    )
    assert rows(opened, query) == [("reads", 4000, 0.5, 0.25)]
    query = "select sample_id, sub_cst, reason from community_types order by 1"
    assert rows(opened, query) == [("empty", None, "no reads"), ("s", "III-A", None)]
    assert not opened.refresh(scheduler=scheduler).done


def test_bracken_runs_where_it_and_its_files_are(study, monkeypatch, tmp_path):
    """Bracken is in no registry that CI has, so a script with its options stands in for it."""
    database = shutil.copytree(study[0], tmp_path / "db")
    script = tmp_path / "bracken"
    script.write_text(
        '#!/bin/bash\nwhile getopts "t:i:o:r:d:w:l:" o; do declare "$o=$OPTARG"; done\n'
        "[ -f $d/database${r}mers.kmer_distrib -a $r = 150 -a $l = S ] || { echo ERROR; exit; }\n"
        "grep -v unclassified $i | sed s/iners/gasseri/ > $w\n"
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def profile():
        return profile_reads(fastq.read_batches(*map(str, study[1])), KrakenRules(str(database)))

    assert profile()[0] == "kraken2"
    (database / "database100mers.kmer_distrib").touch()
    with pytest.raises(lake.LakeError, match="bracken failed: ERROR"):
        profile()
    (database / "database150mers.kmer_distrib").touch()
    method, reads = profile()
    assert (method, reads.total(), reads["unclassified"]) == ("bracken", 4000, 1000)
    assert [n for lineage, n in reads.items() if lineage.endswith("gasseri")] == [900]
