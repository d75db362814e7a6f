import pytest

import lake
from lake.formats.centroids import parse_centroids
from lake.kernels.taxon_matching import Matcher, Synonym, column_name
from lake.kernels.taxon_names import parse_taxon

ABOVE = "Bacteria;Firmicutes;Bacilli;Lactobacillales;Lactobacillaceae"


@pytest.mark.parametrize(
    "text",
    [
        "Lactobacillus_iners",
        "lactobacillus iners",
        "Lactobacillus Iners",
        "LACTOBACILLUS_INERS",
        "Lactobacillus.iners",
        "s__Lactobacillus iners AB-1",
        f"{ABOVE};Lactobacillus;iners",
        f"{ABOVE};Lactobacillus iners group;",
        "Bacteria(100);Firmicutes(100);Bacilli(99);Lactobacillales(99);NA;Lactobacillus(90);iners(80);",
        "d__Bacteria; f__Lactobacillaceae; g__Lactobacillus; s__Lactobacillus_iners",
        "k__Bacteria; f__Lactobacillaceae; g__Lactobacillus; s__iners",
        "k__Bacteria|g__Lactobacillus|s__Lactobacillus_iners|t__SGB7047",
        "k__Bacteria.g__Lactobacillus.s__iners",
        "D_0__Bacteria;D_5__Lactobacillus;D_6__Lactobacillus iners",
        "K__BACTERIA;G__LACTOBACILLUS;S__LACTOBACILLUS_INERS",
        f"cellular organisms;Bacteria;Bacillati;{ABOVE[9:]};Lactobacillus;Lactobacillus iners",
    ],
)
def test_a_species_reads_the_same_in_every_spelling(text):
    assert parse_taxon(text)[:3] == ("species", "Lactobacillus iners", "prokaryote")


@pytest.mark.parametrize(
    ("text", "rank", "name"),
    [
        ("g__Prevotella;s__", "genus", "Prevotella"),
        ("g__Prevotella;s__uncultured_bacterium", "genus", "Prevotella"),
        ("g__Prevotella;s__gut_metagenome", "genus", "Prevotella"),
        ("g__Prevotella|s__Prevotella_unclassified", "genus", "Prevotella"),
        ("g__Prevotella;s__Prevotella sp. oral taxon 299", "genus", "Prevotella"),
        ("Prevotella sp.", "genus", "Prevotella"),
        ("Prevotella_unclassified", "genus", "Prevotella"),
        ("unclassified Prevotella", "genus", "Prevotella"),
        ("g__Prevotella;s__Homo_sapiens", "genus", "Prevotella"),
        ("g__Prevotella;s__human_gut", "genus", "Prevotella"),
        ("g__Escherichia-Shigella;s__Shigella_sonnei", "species", "Shigella sonnei"),
        ("g Prevotella", "genus", "Prevotella"),
        (f"{ABOVE};__;__", "family", "Lactobacillaceae"),
        (f"{ABOVE};Lactobacillaceae_unclassified", "family", "Lactobacillaceae"),
        ("f__[Tissierellaceae]; g__", "family", "Tissierellaceae"),
        ("g__Clostridium_sensu_stricto_1", "genus", "Clostridium sensu stricto 1"),
        ("g__Blautia_A;s__Blautia_A luti", "species", "Blautia A luti"),
        ("s__UBA629 sp005465875", "species", "UBA629 sp005465875"),
        ("Candidatus Lachnocurva vaginae", "species", "Lachnocurva vaginae"),
        ("Lachnospiraceae_BVAB1", "species", "BVAB1"),
        ("Bacteria", "domain", "Bacteria"),
    ],
)
def test_a_taxon_is_at_the_lowest_rank_that_is_named(text, rank, name):
    assert parse_taxon(text)[:3] == (rank, name, "prokaryote")


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Homo sapiens", "host"),
        ("Macaca mulatta", "host"),
        ("d__Eukaryota;k__Metazoa;p__Chordata", "host"),
        ("d__Eukaryota;k__Fungi;g__Yarrowia", "other"),
        ("Candida_albicans", "other"),
        ("Human papillomavirus 16", "other"),
        ("Human betaherpesvirus 5", "other"),
        ("Lactobacillus phage Lv-1", "other"),
        ("d__Bacteria;p__Cyanobacteria;o__Chloroplast", "other"),
        ("k__Bacteria; o__Rickettsiales; f__mitochondria", "other"),
        ("d_Eukaryota", "other"),
        ("k__Archaea|g__Methanobrevibacter", "prokaryote"),
        ("Candidatus Saccharimonas", "prokaryote"),
        ("Unassigned;__;__", "unclassified"),
        ("UNCLASSIFIED", "unclassified"),
        ("d_NA", "unclassified"),
        ("", "unclassified"),
    ],
)
def test_what_is_no_prokaryote_is_told(text, kind):
    assert parse_taxon(text).kind == kind


@pytest.fixture(scope="module")
def counted_as(data, tmp_path_factory):
    opened = lake.open(tmp_path_factory.mktemp("lake"))
    opened.add_centroids("v", data / "communities/CST_centroids_012920.csv")
    synonyms = [Synonym(*row[:3]) for row in opened.sql("from synonyms").fetchall()]
    matchers = []
    for name in ("CST_centroids_012920.csv", "VALENCIA2_CST_centroids_19Aug2024.csv"):
        centroids = parse_centroids(name, (data / "communities" / name).read_text().split("\n"))
        columns = dict(zip(centroids.taxa, centroids.shares.max(axis=0), strict=True))
        matchers.append(Matcher(columns, synonyms))

    def labels(text):
        matches = [matcher.match(*parse_taxon(text)[:2]) for matcher in matchers]
        return [None if match.rule == "none" else match.label for match in matches]

    return labels


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("L. crispatus", "Lactobacillus_crispatus", "Lactobacillus_crispatus"),
        ("Lactobacillus acidophilus/casei/crispatus", *["Lactobacillus_crispatus"] * 2),
        ("Lactobacillus mulieris", "Lactobacillus_jensenii", "Lactobacillus_mulieris"),
        ("Lactobacillus paragasseri", "Lactobacillus_gasseri", "Lactobacillus_gasseri"),
        ("Lactobacillus acidophilus", None, None),
        ("Lactobacillus reuteri", "Lactobacillus_reuteri", "Limosilactobacillus_reuteri"),
        ("Limosilactobacillus", "g_Lactobacillus", None),
        ("g__Gardnerella", "Gardnerella_vaginalis", "Gardnerella_vaginalis"),
        ("Gardnerella piotii", "Gardnerella_vaginalis", "Gardnerella_vaginalis"),
        ("s__Bifidobacterium vaginale_C", "Gardnerella_vaginalis", "Gardnerella_vaginalis"),
        ("Bifidobacterium breve", "g_Bifidobacterium", "Bifidobacterium_breve"),
        ("Atopobium fossor", None, None),
        ("s__Bifidobacterium sp003585845", "Gardnerella_vaginalis", "Gardnerella_vaginalis"),
        ("s__Enterococcus_H_360604 faecalis", "g_Enterococcus", "Enterococcus_faecalis"),
        ("Atopobium vaginae", "Atopobium_vaginae", "Fannyhessea_vaginae"),
        ("Fannyhessea vaginae", "Atopobium_vaginae", "Fannyhessea_vaginae"),
        ("g__Shuttleworthia", "BVAB1", "Ca_Lachnocurva_vaginae"),
        ("s__UBA629 sp005465875", "BVAB1", "Ca_Lachnocurva_vaginae"),
        ("Shuttleworthia satelles", "Shuttleworthia_satelles", "Shuttleworthia_satelles"),
        ("Mageeibacillus indolicus", "BVAB2/BVAB3", "Mageeibacillus_indolicus"),
        ("Hoylesella timonensis", "Prevotella_timonensis", "Prevotella_timonensis"),
        ("g__Prevotella_6;s__corporis", "Prevotella_corporis", "Prevotella_corporis"),
        ("g__Prevotella_9", "g_Prevotella", "g_Prevotella"),
        ("Sneathia amnii", "Sneathia_amnii", "Sneathia_vaginalis"),
        ("Escherichia coli", "g_Escherichia.Shigella", "Escherichia_coli"),
        ("g__Escherichia/Shigella", "g_Escherichia.Shigella", None),
        ("Corynebacterium striatum", "g_Corynebacterium_1", "Corynebacterium_striatum"),
        ("g__Corynebacterium", "g_Corynebacterium_1", "g_Corynebacterium"),
        ("Metamycoplasma hominis", "g_Mycoplasma", "Metamycoplasma_hominis"),
        ("f__Enterobacteriaceae;g__", "f_Enterobacteriaceae", "f_Enterobacteriaceae"),
    ],
)
def test_names_old_and_new_find_the_columns_of_both_published_sets(counted_as, text, old, new):
    assert counted_as(text) == [old, new]


def test_every_taxon_of_a_real_study_finds_a_column_made_of_it(data, tmp_path):
    opened = lake.open(tmp_path)
    opened.add_profiles("c", data.glob("communities/raw/isala_asv_*"))
    taxa = opened.sql("select distinct rank, taxon from taxa_profiles").fetchall()
    synonyms = [Synonym(*row[:3]) for row in opened.sql("from synonyms").fetchall()]
    matcher = Matcher({column_name(*taxon): 0.1 for taxon in taxa}, synonyms)
    assert len(taxa) > 800
    assert [matcher.match(*taxon).label for taxon in taxa] == [column_name(*t) for t in taxa]


def test_a_genus_of_no_species_is_unresolved_until_a_synonym_settles_it():
    columns = {"Atopobium_vaginae": 0.2}
    assert Matcher(columns, []).match("genus", "Atopobium") == ("g_Atopobium", "none", True)
    matcher = Matcher(columns, [Synonym("Atopobium sp.", "Atopobium vaginae", True)])
    assert matcher.match("genus", "Atopobium") == ("Atopobium_vaginae", "synonym", False)
    assert matcher.match("species", "Atopobium rimae").rule == "none"


def test_synonyms_that_go_round_in_a_circle_end():
    synonyms = [Synonym("Alpha", "Beta", True), Synonym("Beta", "Alpha one", True)]
    assert Matcher({"g_Gamma": 1}, synonyms).match("species", "Alpha two").rule == "none"
