"""Several references: one pass over the reads, and close relatives that compete for them."""

import functools
import http.server
import re
import subprocess
import threading

import numpy as np
import pytest

import lake
from lake.formats.fasta import format_fasta
from lake.jobs.demo.study import write_genome, write_pairs
from lake.kernels.sequences import decode
from lake.kernels.simulation import evolve, mutate, random_genome, read_pairs
from tests.small_species import rows

LENGTH = 60_000
# x and y are 95% identical, and each is 90% identical to z.
SPECIES = {"xy": (None, 2250), "x": ("xy", 1530), "y": ("xy", 1530), "z": (None, 2600)}
LINEAGES = {f"{species}{n}": (species, 250) for species in "xyz" for n in (1, 2)}


class Genus:
    def __init__(self, folder):
        rng = np.random.default_rng(5)
        ancestor = random_genome(rng, LENGTH)
        self.genomes = evolve(rng, ancestor, SPECIES | LINEAGES)
        for genome in self.genomes.values():
            genome[:2000] = ancestor[:2000]  # A gene that all three share unchanged.
        self.genomes["y1"][30_000:34_000] = self.genomes["x1"][30_000:34_000]  # An import.
        self.fasta = {name: folder / f"{name}.fa" for name in "xyz"}
        for name, path in self.fasta.items():
            path.write_bytes(format_fasta([(name, decode(self.genomes[name]))]))
        self.isolates = [
            write_genome(folder / f"{name}_{n}.fa", mutate(rng, self.genomes[name], 5))
            for name in LINEAGES
            for n in range(3)
        ]

    def reads(self, stem, **depths):
        rng = np.random.default_rng(6)
        reads = [read_pairs(rng, self.genomes[n], d * LENGTH // 300) for n, d in depths.items()]
        return write_pairs(stem, np.concatenate(reads))


@pytest.fixture(scope="module")
def genus(tmp_path_factory):
    return Genus(tmp_path_factory.mktemp("genus"))


@pytest.fixture(scope="module")
def grouped(genus, minimap2, scheduler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grouped")
    opened = lake.open(folder / "lake")
    # Users need not know which species an isolate is, so all go to the first reference.
    from_reads = genus.reads(folder / "z1_reads", z1=30)
    opened.add_reference("x", genus.fasta["x"], [*genus.isolates, *from_reads], group="genus")
    for name in "yz":
        opened.add_reference(name, genus.fasta[name], group="genus")
    opened.add_reference("x", assemblies=genus.reads(folder / "mixed_culture", x1=25, y2=25))
    mixture = genus.reads(folder / "mixture", x2=4, y1=30, z1=2, z2=4)
    (folder / "all.fa").write_bytes(b"".join(path.read_bytes() for path in genus.fasta.values()))
    for name, fasta in (("on_all", folder / "all.fa"), ("on_x", genus.fasta["x"])):
        command = [minimap2, "-ax", "sr", "-o", folder / f"{name}.sam", fasta, *mixture]
        subprocess.run(command, check=True, capture_output=True)
    alone = [path for name in LINEAGES for path in genus.reads(folder / name, **{name: 30})]
    opened.add_samples("c", [*mixture, *alone, folder / "on_all.sam", folder / "on_x.sam"])
    assert not opened.refresh(scheduler=scheduler).failed
    return opened


def by_lineage(opened, view, column, sample):
    """The values that are not 0, by the lineage of each clade's isolates."""
    found = rows(
        opened,
        f"select any_value(genome[:2]), any_value({column}) from {view} "
        f"join clade_members using (reference, clade) where sample_id = '{sample}' "
        f"and {column} > 0 group by reference, clade",
    )
    return dict(found)


def test_each_isolate_is_assigned_to_one_reference_and_is_an_outgroup_to_the_rest(grouped):
    for reference, genome, included, outgroup, reason in rows(
        grouped, "select reference, genome, included, outgroup, reason from isolate_quality"
    ):
        if genome == "mixed_culture":
            assert (included, outgroup) == (False, reference == "z")
        else:
            assert (included, outgroup) == (reference == genome[0], reference != genome[0])
            assert included or reason == f"assigned to reference {genome[0]!r}"
    assert rows(grouped, "select reference, count(*) from clades group by 1 order by 1") == [
        (name, 2) for name in "xyz"
    ]
    # Where y1's reads align to x, x has no markers.
    imported = "select count(*) from barcodes where reference = 'x' and pos between 30300 and 33700"
    assert rows(grouped, imported) == [(0,)]


@pytest.mark.parametrize("lineage", LINEAGES)
def test_no_species_leaks_into_anothers_calls(grouped, lineage):
    assert by_lineage(grouped, "clade_calls", "abundance", lineage) == pytest.approx(
        {lineage: 1}, abs=0.01
    )
    assert by_lineage(grouped, "clade_calls", "novel_abundance", lineage) == {}


@pytest.mark.parametrize("sample", ["mixture", "on_all"])
def test_clades_shares_of_the_whole_group(grouped, sample):
    truth = {"x2": 0.1, "y1": 0.75, "z1": 0.05, "z2": 0.1}
    assert by_lineage(grouped, "group_calls", "share", sample) == pytest.approx(truth, abs=0.03)


def test_a_bam_of_one_reference_has_its_relatives_reads_taken_out(grouped):
    assert by_lineage(grouped, "clade_calls", "abundance", "on_x") == pytest.approx(
        {"x2": 1}, abs=0.02
    )
    shares = "select distinct share from group_calls where sample_id = 'on_x'"
    assert rows(grouped, shares) == [(None,)]


def test_a_close_reference_outside_the_group_is_pointed_out(genus, species, tmp_path, caplog):
    opened = lake.open(tmp_path / "lake")
    opened.add_reference("unrelated", species.fasta)
    opened.add_reference("x", genus.fasta["x"])
    assert "identical" not in caplog.text
    opened.add_reference("z", genus.fasta["z"], group="the genus")
    (percent,) = re.findall(r"'z' and 'x' are about (\d+)% identical", caplog.text)
    assert int(percent) == pytest.approx(
        100 * np.mean(genus.genomes["x"] == genus.genomes["z"]), abs=1
    )
    assert "group them: `add reference x --group 'the genus'`." in caplog.text
    caplog.clear()
    opened.add_reference("x", group="the genus")
    assert "identical" not in caplog.text
    with pytest.raises(lake.InputError, match="'x' has the same sequence"):
        opened.add_reference("twin", genus.fasta["x"], group="the genus")

    opened.add_reference("x", assemblies=genus.isolates[0])
    other = tmp_path / genus.isolates[0].name
    other.write_bytes(genus.isolates[-1].read_bytes())
    with pytest.raises(lake.InputError, match="'x', of the same group, has another isolate"):
        opened.add_reference("z", assemblies=other)


def test_reads_are_fetched_once_and_only_a_groups_pileups_follow_it(
    genus, species, scheduler, tmp_path
):
    fetched = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, sink):
            fetched.append(self.path)
            super().copyfile(source, sink)

        def log_message(self, *_):
            pass

    reads = genus.reads(tmp_path / "s", x1=2, y1=2)
    opened = lake.open(tmp_path / "lake")
    for name, fasta in (("x", genus.fasta["x"]), ("y", genus.fasta["y"]), ("sp", species.fasta)):
        opened.add_reference(name, fasta)
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        opened.add_samples("c", [f"http://127.0.0.1:{server.server_port}/{p.name}" for p in reads])
        plan = {stage.stage: stage.read_bytes for stage in opened.refresh(dry_run=True)}
        assert plan["pileup"] == sum(path.stat().st_size for path in reads)
        fetched.clear()
        assert opened.refresh(scheduler=scheduler).done == {"pileup": 3}
        assert sorted(fetched) == [f"/{path.name}" for path in reads]
        depth = "select depth from coverage where reference = 'x'"
        assert rows(opened, depth)[0][0] > 3.4

        for name in "xy":
            opened.add_reference(name, group="genus")
        assert opened.refresh(scheduler=scheduler).done == {"pileup": 2}
        assert rows(opened, depth)[0][0] == pytest.approx(2, abs=0.2)
        server.shutdown()


def test_a_reference_leaves_its_group_with_its_isolates(genus, scheduler, tmp_path):
    opened = lake.open(tmp_path / "lake")
    of_y = write_genome(tmp_path / "y_type.fa", genus.genomes["y"])
    opened.add_reference("x", genus.fasta["x"], genus.isolates[:12], outgroups=of_y, group="g")
    opened.add_reference("y", genus.fasta["y"], group="g")
    opened.refresh(scheduler=scheduler)
    everyone = (
        "select reference, clade, list(genome order by genome) from clade_members group by all"
    )
    before = sorted(rows(opened, everyone))
    assert [(reference, len(genomes)) for reference, _, genomes in before] == [
        (name, 3) for name in "xxyy"
    ]
    assert [record["genome"] for record in opened.status().left_out] == ["y_type"]

    opened.config("clades.max_outgroups", 1)
    opened.add_reference("y", group="")
    assert not opened.refresh(scheduler=scheduler).failed
    assert sorted(rows(opened, everyone)) == before

    reads = genus.reads(tmp_path / "more", y1=1)
    opened.add_reference("y", assemblies=reads)
    reads[0].unlink()
    with pytest.raises(lake.InputError, match="is gone, and a new group needs the reads"):
        opened.add_reference("y", group="g")
