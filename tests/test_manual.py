import csv
import re
import shutil

import numpy as np
import pytest

import lake
from docs.generate import pages
from lake.jobs.demo.communities import write_profiles
from lake.jobs.demo.domains import write_domains
from lake.jobs.demo.pangenome import write_rtab
from lake.jobs.settings import DEFAULTS, descriptions
from lake.jobs.stages import STAGES
from tests.manual import ROOT, blocks, run_script
from tests.report_page import Page
from tests.small_species import LENGTH, rows


def test_the_readme_runs(species, archive, tmp_path):
    shutil.copy(species.fasta, tmp_path)
    for folder in ("genomes", "reads"):
        (tmp_path / folder).mkdir()
    genomes = [path.stem for path in species.assemblies("abc")]
    for path in species.assemblies("abc"):
        shutil.copy(path, tmp_path / f"genomes/{path.stem}.fasta")
    species.reads(tmp_path / "reads/S1", a=8)
    species.reads(tmp_path / "reads/S2", b=8)
    mates = species.reads(tmp_path / "public", c=8)
    files = {f"_{n}": path.read_bytes() for n, path in enumerate(mates, 1)}
    archive.publish("SRR1", "SAMN1", files, study="PRJNA46333")
    (tmp_path / "sheet.csv").write_text(*blocks("README.md", "csv"))
    (tmp_path / "clinical.csv").write_text("subject,age\nP01,30\nP02,40\n")
    write_profiles(tmp_path / "taxa.csv", {f"S{n}": {"alpha": 1} for n in range(1, 9)}, 0)
    write_rtab(tmp_path / "genes.Rtab", genomes, np.random.default_rng(0).random((50, 10)) < 0.5)
    write_domains(tmp_path, genomes, LENGTH, "c")

    (tmp_path / "example.py").write_text(*blocks("README.md", "python"))
    run_script("".join(blocks("README.md")[1:]) + "python example.py", tmp_path)
    opened = lake.open(tmp_path / "my-lake")
    present = "select cohort, sample_id from clade_calls where abundance > 0.9 group by all"
    assert sorted(rows(opened, present)) == [("skin", "SAMN1"), ("trial", "S1"), ("trial", "S2")]
    for view in ("community_types", "gain_loss", "domain_neighbours()"):
        assert rows(opened, f"from {view}"), view


@pytest.fixture(scope="module")
def tutorial(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    return folder, run_script("".join(blocks("docs/tutorial.md")), folder, DATA=str(data))


def test_the_tutorial_runs(tutorial):
    folder, process = tutorial
    assert re.search(r"^Lactobacillus crispatus +394 +-0\.4", process.stdout, re.M)
    assert "Nothing to do." in process.stdout
    page = Page(folder / "report.html")
    assert len(page.figures) == 10
    assert {"ocular", "mg_0.5x"} <= set(page.labels("composition-of-ct"))


def test_lgv_and_ocular_are_each_one_clade_of_the_36(tutorial, data):
    opened = lake.open(tutorial[0] / "tutorial")
    assert rows(opened, "select count(*) from isolate_quality where included") == [(36,)]
    # The first refresh is before the lineages are given.
    members = opened.sql("select list(genome) from clade_members group by clade", as_of=1)
    clades = [set(genomes) for (genomes,) in members.fetchall()]
    with (data / "strains/genomes.tsv").open() as file:
        genomes = list(csv.DictReader(file, delimiter="\t"))
    for lineage in ("LGV", "ocular"):
        assert clades.count({g["accession"] for g in genomes if g["lineage"] == lineage}) == 1


@pytest.mark.parametrize("name", pages())
def test_the_references_are_current(name):
    assert (ROOT / "docs" / name).read_text() == pages()[name], "run `make docs`"


def test_each_setting_is_described():
    assert descriptions().keys() == DEFAULTS.keys()
    named = {stage for its in descriptions().values() for stage in its["stages"]}
    assert named <= {stage.name for stage in STAGES}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                slugs = [re.sub(r"[^\w -]", "", its).replace(" ", "-") for its in headings]
                assert anchor in slugs, (page, anchor)
