"""The stages together, on a small simulated species."""

import gzip
import subprocess
import sys

import numpy as np
import pytest

import lake
from lake.formats.fasta import format_fasta
from lake.jobs import stages
from lake.jobs.demo.study import write_genome, write_pairs
from lake.kernels.sequences import decode, reverse_complement
from lake.kernels.simulation import random_genome, read_pairs
from tests.small_species import LENGTH, clade_members, rows

A, B, C = {"a1", "a2", "a3"}, {"b1", "b2", "b3"}, {"c1", "c2", "c3", "c4"}
FROM_ISOLATES = ("tree", "barcode", "level", "call")


def abundances(opened, sample="s"):
    """By the first letter of each clade's isolates."""
    members = clade_members(opened)
    query = f"select clade, abundance from clade_calls where sample_id = '{sample}'"
    return {"".join(sorted({g[0] for g in members[c]})): share for c, share in rows(opened, query)}


def test_new_barcodes_recall_from_pileups_when_the_reads_are_gone(
    species, lake_uri, scheduler, tmp_path
):
    opened = species.lake(lake_uri, "ab")
    reads = species.reads(tmp_path / "s", a=6, c=14)
    opened.add_samples("c", reads)
    plan = {s.stage: (s.pending, s.read_bytes) for s in opened.refresh(dry_run=True) if s.pending}
    size = sum(path.stat().st_size for path in reads)
    assert plan == {"isolate": (6, 0), "pileup": (1, size)} | dict.fromkeys(FROM_ISOLATES, (1, 0))
    assert opened.refresh(scheduler=scheduler).done == {s: n for s, (n, _) in plan.items()}
    before = clade_members(opened)
    assert sorted(before.values(), key=min) == [A, B]

    for path in reads:
        path.unlink()
    opened.add_samples("c", reads)
    changes = (
        "select count(*) from snapshots where operation not in ('refresh start', 'refresh end')"
    )
    snapshots = rows(opened, changes)
    # With nothing to do, no cluster is even looked for.
    assert not opened.refresh(scheduler="tcp://127.0.0.1:1").done
    assert rows(opened, changes) == snapshots

    opened.add_reference("sp", assemblies=species.assemblies("c"))
    stale = {s.stage: s.stale for s in opened.status().stages if s.stale}
    assert stale == dict.fromkeys(FROM_ISOLATES, 1)
    result = opened.refresh(scheduler=scheduler)
    assert (result.done, result.failed) == ({"isolate": 4} | dict.fromkeys(FROM_ISOLATES, 1), {})
    after = clade_members(opened)
    assert before.items() < after.items()
    assert C in after.values()
    found = abundances(opened)
    assert [found[name] for name in "abc"] == pytest.approx([0.3, 0, 0.7], abs=0.04)
    assert rows(opened, "select distinct stale from clade_calls") == [(False,)]


def test_changed_reads_are_redone_and_unreadable_ones_leave_stale_results(
    species, scheduler, tmp_path
):
    opened = species.lake(tmp_path / "lake")
    reads = species.reads(tmp_path / "s", a=5)
    opened.add_samples("c", reads)
    opened.refresh(scheduler=scheduler)
    species.reads(tmp_path / "s", b=6)
    assert opened.refresh(scheduler=scheduler).done == {"pileup": 1, "call": 1}
    assert abundances(opened) == pytest.approx({"a": 0, "b": 1}, abs=0.01)

    reads[0].write_bytes(b"")  # As pipelines do, to free the space.
    reads[1].write_bytes(gzip.compress(b""))
    assert not opened.refresh(scheduler=scheduler).failed
    opened.add_samples(
        "c", [*reads, species.reads(tmp_path / "x", a=1)[0].rename(tmp_path / "s.fq")]
    )
    (error,) = opened.refresh(scheduler=scheduler).failed.values()
    assert "has 0 bytes" in error
    assert abundances(opened) == pytest.approx({"a": 0, "b": 1}, abs=0.01)
    assert rows(opened, "select stale from coverage union select stale from clade_calls") == [
        (True,)
    ]


def test_calls_are_stale_until_they_follow_their_pileup(species, scheduler, tmp_path, monkeypatch):
    opened = species.lake(tmp_path / "lake")
    opened.add_samples("c", species.reads(tmp_path / "s", a=1))
    opened.refresh(scheduler=scheduler)
    species.reads(tmp_path / "s", b=2)
    with monkeypatch.context() as patch:
        patch.setattr(stages, "STAGES", [stage for stage in stages.STAGES if stage.name != "call"])
        opened.refresh(scheduler=scheduler)
    assert rows(opened, "select distinct stale from clade_calls") == [(True,)]
    opened.refresh(scheduler=scheduler)
    assert rows(opened, "select distinct stale from clade_calls") == [(False,)]


def test_runs_add_up_and_a_new_reference_touches_no_stored_pileup(species, scheduler, tmp_path):
    opened = species.lake(tmp_path / "lake")
    first, second = species.reads(tmp_path / "x", a=4), species.reads(tmp_path / "y", seed=1, b=8)
    (tmp_path / "sheet.csv").write_text(
        "sample_id,fastq_1,fastq_2\n"
        f"s,{first[0].name},{first[1].name}\ns,{second[0].name},\n"
        f"x,{first[0]},{first[1]}\ny,{second[0]},\n"
    )
    opened.add_samples("c", tmp_path / "sheet.csv")
    opened.config("reads.duplicates", "keep")
    opened.refresh(scheduler=scheduler)
    totals = (
        "select pos, sum(a), sum(c), sum(g), sum(t) from pileups where {} group by 1 order by 1"
    )
    assert rows(opened, totals.format("sample_id = 's'")) == rows(
        opened, totals.format("sample_id in ('x', 'y')")
    )
    assert abundances(opened) == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.04)

    other = write_genome(tmp_path / "other.fa", random_genome(np.random.default_rng(1), 5000))
    opened.add_reference("other", other)
    assert opened.refresh(scheduler=scheduler).done == {"pileup": 3}
    assert rows(opened, "select distinct reference from clade_calls") == [("sp",)]


def test_duplicates_are_found_across_runs_and_every_read_is_reported(species, scheduler, tmp_path):
    lanes = [species.reads(tmp_path / name, a=3) for name in ("x", "y")]
    (tmp_path / "odd.fq").write_bytes(
        b"@foreign\n%s\n+\n%s\n" % (b"ACGT" * 25, b"I" * 100)
        + b"@poor\n%s\n+\n%s\n" % (decode(species.ancestor[:100]), b"#" * 100)
    )
    lines = [*(f"s,{first},{second}" for first, second in lanes), "s,odd.fq,"]
    (tmp_path / "sheet.csv").write_text("\n".join(["sample_id,fastq_1,fastq_2", *lines]))
    opened = species.lake(tmp_path / "lake", "")
    opened.add_samples("c", tmp_path / "sheet.csv")
    opened.refresh(scheduler=scheduler)
    query = "select reads_total, reads_kept, reads_duplicate, reads_unmapped, reads_too_short"
    assert rows(opened, f"{query} from coverage") == [(1602, 800, 800, 1, 1)]


def test_a_sample_without_the_species_is_a_result(species, scheduler, tmp_path):
    rng = np.random.default_rng(2)
    opened = species.lake(tmp_path / "lake")
    (tmp_path / "empty.fastq").touch()
    (tmp_path / "header.sam").write_text(f"@SQ\tSN:chromosome\tLN:{LENGTH}\n")
    foreign = write_pairs(tmp_path / "foreign", read_pairs(rng, random_genome(rng, 9000), 100))
    opened.add_samples("c", [*foreign, tmp_path / "empty.fastq", tmp_path / "header.sam"])
    assert not opened.refresh(scheduler=scheduler).failed
    assert rows(opened, "select sample_id, depth, reads_unmapped from coverage order by all") == [
        ("empty", 0, 0),
        ("foreign", 0, 200),
        ("header", 0, 0),
    ]
    calls = rows(opened, "select status, abundance, count(*) from clade_calls group by all")
    assert calls == [("low_coverage", 0, 6)]


def test_isolates_that_are_left_out_are_named_and_shift_no_label(
    species, scheduler, tmp_path, caplog
):
    rng = np.random.default_rng(3)
    opened = species.lake(tmp_path / "lake", "abc")
    a = species.lineages["a"]
    pieces = [decode(reverse_complement(a[:15_000])).lower(), decode(a[15_000:])]
    (tmp_path / "a4.fa").write_bytes(format_fasta(("same name", piece) for piece in pieces))
    extra = [
        tmp_path / "a4.fa",
        write_genome(tmp_path / "a0_other_species.fa", random_genome(rng, LENGTH)),
        write_genome(tmp_path / "b0_partial.fa", species.lineages["b"][:30_000]),
    ]
    opened.add_reference("sp", assemblies=extra)
    opened.refresh(scheduler=scheduler)
    left_out = {record["genome"]: record["reason"] for record in opened.status().left_out}
    assert left_out == {
        "a0_other_species": "only 0% of the reference has a base call; is it the same species?",
        "b0_partial": "no base call at 25% of the core sites",
    }
    assert all(genome in caplog.text and why in caplog.text for genome, why in left_out.items())
    for lineage in (A | {"a4"}, B, C):
        assert lineage in clade_members(opened).values()

    # Every marker of lineage a is a true difference, at the true position.
    (clade,) = [name for name, members in clade_members(opened).items() if members == A | {"a4"}]
    markers = rows(opened, f"select pos - 1, allele from barcodes where clade = '{clade}'")
    unique = np.flatnonzero((a != species.lineages["b"]) & (a != species.lineages["c"]))
    assert {(site, "ACGT"[a[site]]) for site in unique} >= set(markers)
    assert len(markers) > 0.97 * len(unique)


def test_a_given_tree_is_used_until_it_is_dropped(species, scheduler, tmp_path):
    opened = species.lake(tmp_path / "lake", "abc")
    (tmp_path / "tree.nex").write_text(
        "#NEXUS\nbegin trees;\ntranslate 1 a1.fna, 2 a2, 3 a3, 4 b1, 5 b2, 6 b3, 7 c1, 8 extra;\n"
        "tree t = [&R] (((1,2,3)[&posterior=0.99],(4,5,6)[&posterior=0.4]),(7,8));\nend;\n"
    )
    opened.add_reference("sp", tree=tmp_path / "tree.nex")
    opened.refresh(scheduler=scheduler)
    assert clade_members(opened) == {"C.1": A | B, "C.1.1": A}
    assert {record["reason"] for record in opened.status().left_out} == {"not in the given tree"}

    opened.add_reference("sp", build_tree=True)
    assert opened.refresh(scheduler=scheduler).done == {"tree": 1, "barcode": 1, "level": 1}
    after = clade_members(opened)
    assert after["C.1.1"] == A
    assert after.get("C.1", A | B) == A | B
    assert B in after.values()
    assert C in after.values()


@pytest.mark.parametrize("copies", [1, 5])
def test_isolates_that_make_no_tree_give_pileups_only(species, scheduler, tmp_path, caplog, copies):
    opened = lake.open(tmp_path / "lake")
    same = [write_genome(tmp_path / f"{n}.fa", species.ancestor) for n in range(copies)]
    opened.add_reference("sp", species.fasta, same)
    opened.add_samples("c", species.reads(tmp_path / "s", a=1))
    assert not opened.refresh(scheduler=scheduler).failed
    assert "has no clades" in caplog.text
    assert rows(opened, "select count(*) from clade_calls") == [(0,)]
    assert rows(opened, "select count(*) > 0 from pileups") == [(True,)]


def test_a_bam_or_cram_serves_the_references_in_its_header(species, samtools, scheduler, tmp_path):
    opened = lake.open(tmp_path / "lake")
    rng = np.random.default_rng(4)
    sequences = {name: decode(random_genome(rng, 100)) for name in ("x", "y", "z")}
    for name, letters in sequences.items():
        (tmp_path / f"{name}.fa").write_bytes(format_fasta([(name, letters)]))
    (tmp_path / "all.fa").write_bytes(format_fasta(sequences.items()))
    (tmp_path / "s.sam").write_text(
        "@SQ\tSN:x\tLN:100\n@SQ\tSN:y\tLN:100\n"
        + "".join(
            f"r{n}\t0\t{n}\t1\t60\t{length}M\t*\t0\t0\t{sequences[n][:length].decode()}\t*\n"
            for n, length in (("x", 10), ("y", 20))
        )
    )
    samtools("view", "-C", "-T", tmp_path / "all.fa", "-o", tmp_path / "t.cram", tmp_path / "s.sam")
    (tmp_path / "all.fa").unlink()
    opened.add_reference("z", tmp_path / "z.fa")
    opened.add_samples("c", [tmp_path / "s.sam", tmp_path / "t.cram"])
    assert len(opened.refresh(scheduler=scheduler).failed) == 2

    for name in "xy":
        opened.add_reference(name, tmp_path / f"{name}.fa")
    assert not opened.refresh(scheduler=scheduler).failed
    assert rows(opened, "from failures") == []
    found = rows(opened, "select sample_id, reference, breadth from coverage order by all")
    assert found == [("s", "x", 0.1), ("s", "y", 0.2), ("t", "x", 0.1), ("t", "y", 0.2)]

    # Neither a run that fits fewer references nor a ruined file costs a stored result.
    (tmp_path / "more.sam").write_text("@SQ\tSN:x\tLN:100\n")
    (tmp_path / "runs.csv").write_text("sample,run,bam\ns,1,s.sam\ns,2,more.sam\n")
    opened.add_samples("c", tmp_path / "runs.csv")
    (tmp_path / "t.cram").write_text("ruined")
    failed = opened.refresh(scheduler=scheduler).failed
    assert {unit for _, unit in failed} == {"y/c/s", "x/c/t", "y/c/t"}
    assert rows(opened, "select sample_id, reference, breadth from coverage order by all") == found


def test_names_stay_text(species, lake_uri, scheduler, tmp_path):
    odd = '../it\'s "湖"; drop %41=1/ x'
    opened = lake.open(lake_uri)
    isolates = [f'"(x:{n},\'y)",{path}' for n, path in enumerate(species.assemblies("ab"))]
    (tmp_path / "isolates.csv").write_text("\n".join(["genome,assembly", *isolates]))
    opened.add_reference(odd, species.fasta, isolates=tmp_path / "isolates.csv")
    first, _ = species.reads(tmp_path / "s", a=4)
    names = ["001", "1", "NULL", "../../up", "=1+1"]
    (tmp_path / "s.csv").write_text(
        "\n".join(["sample_id,fastq_1", *(f"{n},{first}" for n in names)])
    )
    opened.add_samples(odd, tmp_path / "s.csv")
    assert not opened.refresh(scheduler=scheduler).failed
    expected = {(odd, name, odd) for name in names}
    for view in ("clade_calls", "pileups", "coverage"):
        assert (
            set(rows(opened, f"select distinct cohort, sample_id, reference from {view}"))
            == expected
        )
    assert not opened.refresh(scheduler=scheduler).done


def test_workers_that_cannot_reach_the_reads_are_refused(species, scheduler, tmp_path):
    opened = lake.open(tmp_path / "lake")
    opened.add_reference("sp", species.fasta)
    first, _ = species.reads(tmp_path / "s", a=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        # This path leads elsewhere in every other process.
        opened.add_samples("c", f"/proc/self/cwd/{first.name}")
        with pytest.raises(lake.InputError, match=f"cannot reach .*{first.name}"):
            opened.refresh(scheduler=scheduler)


def test_a_script_needs_no_main_guard(species, tmp_path):
    opened = species.lake(tmp_path / "lake", "")
    opened.add_samples("c", species.reads(tmp_path / "s", a=1))
    (tmp_path / "script.py").write_text(
        f"import lake\nprint('started', flush=True)\nlake.open({opened.uri!r}).refresh(workers=1)\n"
    )
    process = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True)
    assert (process.returncode, process.stdout) == (0, b"started\n")
    assert len(rows(opened, "from coverage")) == 1
