"""One small study, saved in every format and in many careless ways, gives the same profiles."""

import gzip
import io
import json
import zipfile

import h5py
import numpy as np
import pytest
from scipy import sparse

import lake
from lake.formats import grids
from tests.small_species import rows

ABOVE = "k__Bacteria|p__Firmicutes"
INERS, BARE = f"{ABOVE}|g__Lactobacillus|s__Lactobacillus_iners", f"{ABOVE}|g__Lactobacillus"
BIVIA = "k__Bacteria|p__Bacteroidetes|g__Prevotella|s__Prevotella_bivia"
LINEAGES = [its.replace("|", "; ") for its in (INERS, BARE, BIVIA)]
COUNTS = [[1500, 0], [300, 50], [200, 950]]
EXPECTED = [
    ("001", "genus", "Lactobacillus", 0.15),
    ("001", "species", "Lactobacillus iners", 0.75),
    ("001", "species", "Prevotella bivia", 0.1),
    ("1e3", "genus", "Lactobacillus", 0.05),
    ("1e3", "species", "Prevotella bivia", 0.95),
]
TAXA = "Lactobacillus_iners,g_Lactobacillus,Prevotella_bivia"
PLAIN = f"sampleID,read_count,{TAXA}\n001,2000,1500,300,200\n1e3,1000,0,50,950\n"
FEATURES = "#OTU ID\t001\t1e3\nf1\t1000.0\t0.0\nf2\t300.0\t50.0\nf3\t200.0\t950.0\nf4\t500.0\t0.0\n"
TAXONOMY = "Feature ID\tTaxon\tConfidence\n#q2:types\tcategorical\tnumeric\n" + "".join(
    f"f{n}\t{lineage}\t0.99\n" for n, lineage in enumerate([*LINEAGES, LINEAGES[0]], 1)
)
NESTED = [
    ("k__Bacteria", 100, 100),
    (ABOVE, 90, 5),
    ("k__Bacteria|p__Bacteroidetes", 10, 95),
    (BARE, 90, 5),
    ("k__Bacteria|p__Bacteroidetes|g__Prevotella", 10, 95),
    (INERS, 75, 0),
    (BIVIA, 10, 95),
    (f"{INERS}|t__SGB1", 74.99999, 0),
]


def kraken(iners, bare, bivia, human=3000, unclassified=1000):
    own = iners + bare + bivia
    lines = [
        (unclassified, unclassified, "U", 0, "unclassified"),
        (own + human, 0, "R", 0, "root"),
        (own + human, 0, "R1", 1, "cellular organisms"),
        (own, 0, "R2", 2, "Bacteria"),
        (own, 0, "K", 3, "Bacillati"),
        (iners + bare, bare // 2, "G", 4, "Lactobacillus"),
        (bare // 2, bare // 2, "G1", 5, "unclassified Lactobacillus"),
        (iners, iners // 3, "S", 5, "Lactobacillus iners"),
        (iners * 2 // 3, iners * 2 // 3, "S1", 6, "Lactobacillus iners AB-1"),
        (bivia, 0, "G", 4, "Prevotella"),
        (bivia, bivia, "S", 5, "Prevotella bivia"),
        (human, 0, "R2", 2, "Eukaryota"),
        (human, human, "S", 3, "Homo sapiens"),
    ]
    return "".join(f"{1:6.2f}\t{c}\t{o}\t{r}\t1\t{'  ' * d}{n}\n" for c, o, r, d, n in lines)


def bracken(iners, bare, bivia):
    names = {"Lactobacillus iners": iners, "Lactobacillus sp. 7": bare, "Prevotella bivia": bivia}
    header = "name\ttaxonomy_id\ttaxonomy_lvl\tkraken_assigned_reads\tadded_reads\tnew_est_reads"
    lines = [
        f"{n}\t7\tS\t1\t1\t{reads}\t0.1" for n, reads in (names | {"Homo sapiens": 99}).items()
    ]
    return "\n".join([f"{header}\tfraction_total_reads", *lines])


def metaphlan(column):
    lines = [
        f"{name}\t2|1239\t{values[column] / 2}\t" for name, *values in NESTED if values[column]
    ]
    return "\n".join(
        [
            "#mpa_vJan21_CHOCOPhlAnSGB_202103\n#metaphlan a.fq, b.fq",
            "#SampleID\tMetaphlan_Analysis",
            "#clade_name\tNCBI_tax_id\trelative_abundance\tadditional_species",
            "UNCLASSIFIED\t-1\t50.0",
            *lines,
        ]
    )


def by_taxon(header, names=LINEAGES, form="{0}\t{1}\t{2}"):
    return "\n".join([header, *(form.format(n, *c) for n, c in zip(names, COUNTS, strict=True))])


def biom_1(kind):
    entries = [[r, c, n] for r, row in enumerate(COUNTS) for c, n in enumerate(row) if n]
    return json.dumps(
        {
            "rows": [
                {"id": n, "metadata": {"taxonomy": t.split("; ")}} for n, t in enumerate(LINEAGES)
            ],
            "columns": [{"id": "001"}, {"id": "1e3"}],
            "matrix_type": kind,
            "data": entries if kind == "sparse" else COUNTS,
        }
    )


def transformed(function):
    lines = (",".join(map(str, [n, *function(np.array([n, 3 * n + 1, 40]))])) for n in range(1, 9))
    return "\n".join([f"sample,{TAXA}", *lines])


def workbook():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    return content.getvalue()


FILES = {
    "valencia": {"a.csv": PLAIN},
    "semicolons and a title": {
        "a.csv": "Study 1, 2024;;;;\n;;;;\n\n" + PLAIN.replace(",", ";") + ";;;;\nn = 2\n"
    },
    "spaces": {"a.txt": PLAIN.replace(",", "   ")},
    "bars and CR": {"a.txt": PLAIN.replace(",", " | ").replace("\n", "\r")},
    "upper case": {"a.csv": PLAIN.upper().replace("1E3", "1e3")},
    "lower case": {"a.csv": PLAIN.lower()},
    "utf-16": {"a.txt": PLAIN.replace(",", "\t").encode("utf-16")},
    "gzip": {"a.csv.gz": gzip.compress(b"\xef\xbb\xbf" + PLAIN.encode())},
    "shares with commas": {
        "a.csv": f"id;{TAXA.replace(',', ';')}\n001;0,75;0,15;0,1\n1e3;;0,05;0,95\n"
    },
    "percent": {"a.csv": f"Sample,{TAXA}\n001,75%,15%,10%\n1e3,NA,5%,95%\n"},
    "thousands": {"a.csv": f'Sample,{TAXA}\n001,"1,500,000","300,000","200,000"\n1e3,-,50,950\n'},
    "totals": {
        "a.csv": f"Sample,{TAXA},Total\n001,1500,300,200,2000\n"
        "1e3,0,50,950,1000\nTotal,1500,350,1150,3000\n"
    },
    "metadata and an index": {
        "a.csv": f",site,Sample ID,Age,{TAXA},pH,Homo_sapiens\n"
        "0,a,001,31,.75,.15,.1,4.5,9\n1,b,1e3,40,0,.05,.95,5,0\n"
    },
    "from R": {
        "a.txt": '"Lactobacillus.iners" "g_Lactobacillus" "Prevotella.bivia"\n'
        '"001" 1500 300 200\n"1e3" 0 50 950\n'
    },
    "two tables joined": {"a.csv": PLAIN.replace("\n1e3", f"\nsampleID,read_count,{TAXA}\n1e3")},
    "taxa in rows": {"a.tsv": by_taxon("\t001\t1e3", TAXA.split(","))},
    "lineages in rows": {"a.tsv": by_taxon("# Constructed from biom file\n#OTU ID\t001\t1e3")},
    "lineages last": {"a.tsv": by_taxon("#OTU ID\t001\t1e3\ttaxonomy", form="17\t{1}\t{2}\t{0}")},
    "lineages in columns": {
        "a.csv": f"index,{','.join(LINEAGES)},body-site\n001,1500,300,200,a\n1e3,0,50,950,b\n"
    },
    "ranks in columns": {
        "a.csv": by_taxon(
            "ASV,Kingdom,Genus,Species,001,1e3",
            ["Lactobacillus,iners", "Lactobacillus,NA", "Prevotella,bivia"],
            "x,Bacteria,{0},{1},{2}",
        )
    },
    "long": {
        "a.csv": "OTU,Sample,Abundance,Taxon\n"
        + "".join(f"o,{s},{a},{t}\n" for s, _, t, a in EXPECTED)
    },
    "long, under other headings": {
        "a.csv": "sample,taxon,read_count\n001,Total,1\n"
        + "".join(f"{s},{t},{a}\n" for s, _, t, a in EXPECTED)
    },
    "wide, with the headings of a long table": {
        "a.csv": f"sampleID,organism,reads,{TAXA}\n001,Homo sapiens,2000,1500,300,200\n"
        "1e3,Homo sapiens,1000,0,50,950\n"
    },
    "summaries and an index beside samples": {
        "a.csv": by_taxon(",,001,1e3,count,Mean", TAXA.split(","), "0,{0},{1},{2},7,3.5")
        + "\n3,Age,31,40,2,35"
    },
    "lineages that stop at the genus": {
        "a.tsv": by_taxon(
            "name\tlineage\t001\t1e3",
            [
                "Lactobacillus iners\tg__Lactobacillus",
                "x\tg__Lactobacillus",
                "Prevotella bivia\tg__Prevotella",
            ],
        )
    },
    "no header": {
        f"{name}_profile.txt": "".join(f"{n}\t{values[column]}\n" for n, *values in NESTED)
        for column, name in enumerate(["001", "1e3"])
    },
    "mothur": {
        "a.shared": "label\tGroup\tnumOtus\tf1\tf2\tf3\n0.03\t001\t3\t1500\t300\t200\n"
        "0.03\t1e3\t3\t0\t50\t950\n",
        "a.taxonomy": "OTU\tSize\tTaxonomy\n"
        + "".join(f"f{n}\t9\t{its};\n" for n, its in enumerate(LINEAGES, 1)),
    },
    "qiime 2": {"taxonomy.tsv": TAXONOMY, "table.tsv": FEATURES},
    "dada2": {
        "seqtab.csv": '"","ACGT","AAAA","CCCC"\n"001",1500,300,200\n"1e3",0,50,950\n',
        "taxa.csv": '"","Kingdom","Genus","Species","Species.1"\n'
        '"ACGT","Bacteria","Lactobacillus",NA,"iners"\n'
        '"CCCC","Bacteria","Prevotella","bivia",NA\n"AAAA","Bacteria","Lactobacillus",NA,NA\n',
    },
    "biom 1": {"a.biom": biom_1("sparse")},
    "biom 1, dense": {"a.biom": biom_1("dense")},
    "kraken": {
        "001.kreport2": kraken(1500, 300, 200),
        "1e3.kraken2.report.txt": kraken(0, 50, 950),
    },
    "bracken": {"001.bracken": bracken(1500, 300, 200), "1e3.tsv": bracken(0, 50, 950)},
    "bracken, merged": {
        "a.tsv": by_taxon(
            "name\ttaxonomy_id\ttaxonomy_lvl\t001.bracken_num\t001.bracken_frac\t1e3_num\t1e3_frac",
            ["Lactobacillus iners", "Lactobacillus sp.", "Prevotella bivia"],
            "{0}\t7\tS\t{1}\t0.1\t{2}\t0.1",
        )
    },
    "metaphlan": {"001.txt": metaphlan(0), "1e3.txt": metaphlan(1)},
    "metaphlan, merged": {
        "a.txt": "#mpa_v30\nclade_name\tNCBI_tax_id\t001\t1e3\n"
        + "".join(f"{n}\t2|1\t{a}\t{b}\n" for n, a, b in NESTED)
    },
    "nested, unannounced": {
        "a.csv": "taxon,001,1e3\n" + "".join(f"{n},{a},{b}\n" for n, a, b in NESTED)
    },
    "nested, genera and species": {
        "a.csv": "taxon,001,1e3\n" + "".join(f"{n},{a},{b}\n" for n, a, b in NESTED[3:7])
    },
}


def added(folder, files, **options):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    opened = lake.open(folder / "lake")
    opened.add_profiles("c", [folder / name for name in files], **options)
    return opened


def profiles(opened):
    return rows(
        opened, "select sample_id, rank, taxon, round(abundance, 6) from taxa_profiles order by all"
    )


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_profiles(form, tmp_path):
    assert profiles(added(tmp_path, FILES[form])) == EXPECTED


@pytest.mark.parametrize("form", ["valencia", "qiime 2", "long", "metaphlan, merged"])
def test_blocks_change_nothing(form, monkeypatch, tmp_path):
    monkeypatch.setattr(grids, "_CELLS_AT_ONCE", 1)
    assert profiles(added(tmp_path, FILES[form])) == EXPECTED


def test_qiime_2_artifacts(tmp_path):
    matrix = sparse.csr_array([[1000.0, 300, 200, 500], [0, 50, 950, 0]])
    with h5py.File(tmp_path / "table.biom", "w") as file:
        file["sample/ids"], file["observation/ids"] = ["001", "1e3"], ["f1", "f2", "f3", "f4"]
        for part in ("data", "indices", "indptr"):
            file[f"sample/matrix/{part}"] = getattr(matrix, part)
    members = {
        "feature-table.biom": (tmp_path / "table.biom").read_bytes(),
        "taxonomy.tsv": TAXONOMY,
    }
    for name, content in members.items():
        with zipfile.ZipFile(tmp_path / f"{name}.qza", "w") as archive:
            archive.writestr(f"uuid/data/{name}", content)
    opened = lake.open(tmp_path / "lake")
    opened.add_profiles("c", tmp_path.glob("*.qza"))
    assert profiles(opened) == EXPECTED


def test_what_is_set_aside_is_reported(tmp_path):
    opened = added(tmp_path, {"s.report": kraken(1500, 300, 200)})
    query = (
        "select source, reads, host_fraction, other_fraction, unclassified_fraction from profiles"
    )
    assert rows(opened, query) == [("kraken2", 6000, 0.5, 0, 1 / 6)]
    assert rows(opened, "select taxon from profile_names where kind = 'host'") == [
        ("Homo sapiens",)
    ]


def test_real_files_of_other_tools(data, tmp_path):
    opened, folder = lake.open(tmp_path), data / "communities/other_formats"
    for path in folder.glob("taxpasta*"):
        opened.add_profiles("c", path)
    opened.add_profiles("c", folder / "picrust2_hdf5.biom", rename=False)
    query = "select source, reads, n_taxa, host_fraction from profiles where renamed order by 1"
    assert rows(opened, query) == [
        ("bracken", 173, 0, 156 / 173),
        ("kraken2", 627_848, 0, 152 / 627_848),
        ("metaphlan", None, 2, 0),
    ]
    found = dict(
        rows(opened, "select taxon, abundance from taxa_profiles where source = 'metaphlan'")
    )
    assert found == pytest.approx(
        {"Corynebacterium matruchotii": 0.6525681, "Rothia dentocariosa": 0.3474319}
    )
    with h5py.File(folder / "picrust2_hdf5.biom") as file:
        # The file has its matrix twice, and the other copy is the one that is read.
        by_feature = np.add.reduceat(
            file["observation/matrix/data"], file["observation/matrix/indptr"][:-1]
        )
        expected = dict(zip(file["observation/ids"].asstr(), by_feature, strict=True))
    query = "select taxon, sum(amount) from taxa_profiles where source = 'table' group by 1"
    assert dict(rows(opened, query)) == expected


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {"a.csv": PLAIN.replace(",50,", ",-0.5,")},
            "line 3 has '-0.5' under 'g_Lactobacillus'. Neg",
        ),
        ({"a.csv": PLAIN.replace(",50,", ",\u22120.5,")}, "Negative"),
        (
            {"a.csv": PLAIN.replace(",50,", ",5O,")},
            "'5O' under 'g_Lactobacillus', which is no number",
        ),
        ({"a.csv": PLAIN.replace(",50,", ",inf,")}, "no abundance"),
        ({"a.csv": PLAIN.replace("1500", "1.500")}, "for decimals or for thousands"),
        ({"a.csv": PLAIN.replace("1500", '"1,500"')}, "'1,500' could be"),
        ({"a.csv": PLAIN[:-8]}, "line 3 has 3 cells and the header has 5"),
        ({"a.csv": PLAIN.replace("1e3", "001")}, "the sample '001' twice"),
        ({"a.csv": PLAIN.replace("1e3", "")}, "sample name '' is empty"),
        ({"a.csv": PLAIN, "b.csv": PLAIN}, "twice"),
        ({"a.csv": PLAIN.split("\n")[0]}, "not a table with a header and rows"),
        ({"a.csv": ""}, "not a table"),
        ({"a.csv": b"sample,Pr\xe9votella\ns,1\n"}, "line 1 is not UTF-8"),
        ({"a.csv.gz": gzip.compress(PLAIN.encode())[:-9]}, "truncated"),
        ({"a.csv": "x,a,b\nc,1,2\nd,3,4\n"}, "--samples-in"),
        (
            {"a.csv": f"sample,{TAXA},weight\ns,1,2,3,70\n"},
            "is 'weight' a taxon\\? If not, give --ignore",
        ),
        ({"a.csv": f"sample,{TAXA},Prevotella_bivia\ns,1,2,3,3\nt,1,2,4,4\n"}, "are equal"),
        ({"a.csv": f"sample,{TAXA},Diabetes\ns,.5,.25,.25,2\n"}, "is 'Diabetes' a taxon"),
        ({"a.csv": f"sample,{TAXA},Chlamydia\ns,.5,.25,.25,1\n"}, "is 'Chlamydia' a taxon"),
        ({"a.csv": PLAIN.replace(",50,", ",#REF!,")}, "'#REF!' under"),
        ({"a.csv": "Prevotella bivia,1,2\nLactobacillus iners,3,4\n"}, "has no header"),
        ({"a.csv": "name,s\nBacteria,9\nFirmicutes,9\nLactobacillus iners,9\n"}, "several ranks"),
        ({"a.csv": "name,s,t,u\nPrevotella,9,8,7\nPrevotella bivia,8,7,6\n"}, "--nested or"),
        ({"a.csv": transformed(np.log1p)}, "are logarithms"),
        ({"a.csv": transformed(np.sign)}, "presence and absence"),
        ({"a.csv": transformed(lambda row: np.sqrt(row / row.sum()))}, "Hellinger"),
        ({"a.tsv": FEATURES}, "Give their taxonomy"),
        ({"a.tsv": TAXONOMY}, "is a taxonomy"),
        ({"a.tsv": FEATURES + "f5\t1\t1\n", "b.tsv": TAXONOMY}, "the taxonomy lacks 'f5'"),
        ({"a.txt": metaphlan(0).replace("\t37.5", "\t99")}, "--no-nested"),
        ({"a.report": kraken(9, 8, 7).rsplit("\n", 2)[0]}, "cut short"),
        ({"a.biom": biom_1("dense")[:-9]}, "truncated, or not a BIOM"),
        ({"a.biom": biom_1("dense").replace("950", "-950")}, "negative"),
        ({"a.biom": '{"rows":' + "[" * 10**5}, "nested hundreds of levels"),
        ({"a.biom": b'{"id": "Pr\xe9votella"}'}, "line 1 is not UTF-8"),
        ({"a.csv": f"{TAXA}\n1,2,3\n4,5,6\n"}, "no column of the samples' names"),
        ({"a.xlsx": workbook()}, "damaged workbook"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause_and_leaves_no_lake(files, cause, tmp_path):
    with pytest.raises(lake.InputError, match=cause):
        added(tmp_path, files)
    assert not (tmp_path / "lake").exists()


def test_samples_under_any_heading_are_kept_apart(tmp_path):
    text = "subject,species,pct\nA,Prevotella bivia,60\nA,Sneathia amnii,40\nB,Prevotella oris,7\n"
    assert [row[::3] for row in profiles(added(tmp_path, {"a.csv": text}))] == [
        ("A", 0.6),
        ("A", 0.4),
        ("B", 1),
    ]


def test_samples_with_latin_names_are_no_taxa(tmp_path):
    text = "Sample,Vagina_1,Vagina_2\nLactobacillus iners,90,5\nPrevotella bivia,10,5\n"
    assert {row[0] for row in profiles(added(tmp_path, {"a.csv": text}))} == {
        "Vagina_1",
        "Vagina_2",
    }


def test_options_settle_doubts(tmp_path):
    files = {"a.csv": "x,a,b,weight\nc,1,3,70\n"}
    opened = added(tmp_path, files, samples_in="rows", ignore="Weight", rename=False)
    assert profiles(opened) == [("c", "unranked", "a", 0.25), ("c", "unranked", "b", 0.75)]
    with pytest.raises(lake.InputError, match="no table has 'wieght'"):
        added(tmp_path, files, samples_in="rows", ignore="wieght", rename=False)
    files = {"b.csv": "taxon,s\nLactobacillus,4\nLactobacillus iners,1\n"}
    for nested, share in ((True, 0.25), (False, 0.2)):
        opened = added(tmp_path, files, nested=nested, replace=True)
        assert rows(opened, "select abundance from taxa_profiles where rank = 'species'") == [
            (share,)
        ]
