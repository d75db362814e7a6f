"""Isolates as reads, outgroups and dereplication."""

import subprocess

import numpy as np
import pytest

import lake
from lake.jobs import tree_builder
from lake.jobs.demo.study import write_genome, write_pairs
from lake.kernels.core_sites import CoreAlignment
from lake.kernels.simulation import evolve, mutate, random_genome, read_pairs
from tests.small_species import LENGTH, clade_members, rows


def markers_of(opened, genome):
    (clade,) = [name for name, members in clade_members(opened).items() if genome in members]
    return set(rows(opened, f"select pos - 1, allele from barcodes where clade = '{clade}'"))


def test_assemblies_fastq_and_bam_mix(species, minimap2, scheduler, tmp_path):
    rng = np.random.default_rng(1)
    from_assemblies = species.lake(tmp_path / "assemblies", "abc")
    from_assemblies.refresh(scheduler=scheduler)

    def reads(name, genome, depth):
        return write_pairs(tmp_path / name, read_pairs(rng, genome, depth * LENGTH // 300))

    a, b = species.lineages["a"], species.lineages["b"]
    # One isolate has a deletion, and all that come as reads have a second copy of a gene.
    gene = slice(5000, 8000)
    copied = {name: np.concatenate([g, g[gene], g[gene]]) for name, g in (("a", a), ("b", b))}
    a1, a2 = (
        reads("a1", np.delete(copied["a"], range(20_000, 20_004)), 40),
        reads("a2", copied["a"], 40),
    )
    aligned = [minimap2, "-ax", "sr", "-o", tmp_path / "b1.sam", species.fasta]
    subprocess.run([*aligned, *reads("b1", copied["b"], 40)], check=True, capture_output=True)
    shallow = reads("shallow", a, 5)
    mixed = species.reads(tmp_path / "mixed", a=18, c=12)
    (tmp_path / "isolates.csv").write_text(
        "Genome,Assembly,fastq_1,fastq_2,BAM\n"
        f"a2,,{a2[0].name},{a2[1].name},\nb1,NA,,,b1.sam\nb2,{species.isolates['b'][1]},,,\n"
    )
    others = [species.isolates["a"][2], species.isolates["b"][2], *species.isolates["c"]]
    opened = lake.open(tmp_path / "lake")
    opened.add_reference(
        "sp", species.fasta, [*a1, *shallow, *mixed, *others], isolates=tmp_path / "isolates.csv"
    )
    assert not opened.refresh(scheduler=scheduler).failed

    assert sorted(map(sorted, clade_members(opened).values())) == sorted(
        map(sorted, clade_members(from_assemblies).values())
    )
    left_out = {record["genome"]: record["reason"] for record in opened.status().left_out}
    assert left_out.pop("mixed").endswith("is it a mixture?")
    assert left_out == {"shallow": "its median depth is 5, under 8"}
    for genome in ("a3", "b3"):
        found, expected = markers_of(opened, genome), markers_of(from_assemblies, genome)
        assert not any(5300 < site < 7700 for site, _ in found)
        expected = {marker for marker in expected if not 5000 <= marker[0] < 8000}
        assert len(found & expected) >= 0.95 * len(expected)
        assert len(found - expected) <= 0.03 * len(expected)
    gaps = "select pos - 1, length from isolate_calls where genome = 'a1' and allele = 'N'"
    assert any(start <= 19_998 and start + length >= 20_005 for start, length in rows(opened, gaps))

    # Stored base calls outlast the reads.
    for path in (*a1, *a2):
        path.unlink()
    opened.config("clades.min_genomes", 4)
    assert opened.refresh(scheduler=scheduler).done == {"barcode": 1, "level": 1}
    assert {min(members)[0] for members in clade_members(opened).values()} >= {"c"}


def test_sites_that_an_outgroup_aligns_to_are_no_markers(species, scheduler, tmp_path):
    rng = np.random.default_rng(2)
    opened = species.lake(tmp_path / "lake", "abc")
    opened.refresh(scheduler=scheduler)
    before = markers_of(opened, "a1")
    other = np.concatenate(
        [mutate(rng, species.ancestor[10_000:20_000], 400), random_genome(rng, 30_000)]
    )
    opened.add_reference("sp", outgroups=write_genome(tmp_path / "other.fa", other))
    assert not opened.refresh(scheduler=scheduler).failed
    lost = before - markers_of(opened, "a1")
    assert lost == {marker for marker in before if 10_000 <= marker[0] < 20_000}
    assert len(lost) > 20
    assert rows(opened, "select genome from isolate_quality where outgroup") == [("other",)]
    assert not opened.status().left_out
    opened.remove("isolate", "other")
    opened.refresh(scheduler=scheduler)
    assert markers_of(opened, "a1") == before


def test_near_copies_are_dereplicated_on_request(species, scheduler, tmp_path):
    rng = np.random.default_rng(3)
    opened = species.lake(tmp_path / "lake", "ab")
    c = species.lineages["c"]
    copies = [c, mutate(rng, c, 2)[:-500], mutate(rng, c, 3)[:-900]]
    files = [write_genome(tmp_path / f"copy{2 - n}.fa", genome) for n, genome in enumerate(copies)]
    opened.add_reference("sp", assemblies=files)
    opened.refresh(scheduler=scheduler)
    assert {"copy0", "copy1", "copy2"} in clade_members(opened).values()

    opened.config("core.dereplicate_below", 6, reference="sp")
    assert opened.refresh(scheduler=scheduler).done == {"tree": 1, "barcode": 1, "level": 1}
    found = rows(opened, "select genome, represented_by from isolate_quality where not included")
    assert sorted(found) == [("copy0", "copy2"), ("copy1", "copy2")]
    assert {"copy2"} not in clade_members(opened).values()
    assert rows(opened, "select n_genomes from trees") == [(7,)]


def test_a_thinned_alignment_keeps_its_short_branches(monkeypatch):
    rng = np.random.default_rng(4)
    groups = dict.fromkeys("abcd", (None, 25))
    tips = {f"{name}{n}": (name, 400) for name in groups for n in range(3)}
    genomes = evolve(rng, random_genome(rng, 200_000), groups | tips)
    alleles = np.array([genomes[name] for name in tips])
    sites = np.flatnonzero((alleles != alleles[0]).any(axis=0))
    monkeypatch.setattr(tree_builder, "_MOST_CELLS", 12 * 100)
    monkeypatch.setattr(tree_builder, "_FEWEST_SITES", 1)
    tree = tree_builder.build_tree(CoreAlignment(tuple(tips), sites, alleles[:, sites], 0, {}))
    sides = [set(tree.tip_names[start:end]) for start, end in zip(*tree.tip_ranges(), strict=True)]
    for name in groups:
        group = {tip for tip in tips if tip[0] == name}
        assert group in sides or tips.keys() - group in sides


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("genome,assembly,bam\nx,a.fa,a.bam", "line 2 has both an assembly and reads"),
        ("genome,assembly,bam\nx,,", "line 2 has no assembly or reads"),
        ("genome,assembly,outgroup\nx,a.fa,maybe", "outgroup must be true or false, not 'maybe'"),
        ("genome,fastq_1,fastq_2\nx,,b.fq", "'x' has fastq_2"),
        ("genome,fastq_1\nx,a.fq\nx,b.fq", "separate the files of several runs with ';'"),
        ("genome,fastq_1\nx,gone.fq", "gone.fq: no such file"),
        ("genome,path\nx,other.sam", "other.sam: aligned to another reference"),
    ],
)
def test_bad_isolates_are_refused(species, tmp_path, sheet, message):
    (tmp_path / "isolates.csv").write_text(sheet)
    (tmp_path / "other.sam").write_text("@SQ\tSN:chromosome\tLN:5\n")
    with pytest.raises(lake.InputError, match=message):
        lake.open(tmp_path / "lake").add_reference(
            "sp", species.fasta, isolates=tmp_path / "isolates.csv"
        )
    assert not (tmp_path / "lake").exists()


def test_names_follow_the_lineages_of_isolates_that_came_as_reads(species, scheduler, tmp_path):
    def write(folder, lineage_of):
        folder.mkdir(exist_ok=True)
        return [
            path
            for name, lineage in lineage_of.items()
            for n in range(3)
            for path in species.reads(folder / f"{name}{n}", seed=n, **{lineage: 25})
        ]

    opened = lake.open(tmp_path / "lake")
    opened.add_reference("sp", species.fasta, write(tmp_path / "old", {"p": "a", "q": "b"}))
    opened.refresh(scheduler=scheduler)
    before = clade_members(opened)
    assert len(before) == 2
    opened.add_reference(
        "sp", assemblies=write(tmp_path / "new", {"p": "a", "q": "b"}), replace=True
    )
    opened.refresh(scheduler=scheduler)
    assert clade_members(opened) == before

    write(tmp_path / "new", {"p": "b", "q": "a"})  # A mix-up is corrected in place.
    opened.refresh(scheduler=scheduler)
    after = clade_members(opened)
    assert len(after) == 2
    assert all(after.get(name) != members for name, members in before.items())
