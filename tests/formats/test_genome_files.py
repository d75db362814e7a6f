import gzip
from collections import Counter

import numpy as np
import pytest

from lake import InputError
from lake.formats.distance_files import read_distances
from lake.formats.genome_files import read_genome_file

MD5 = "0" * 32
HIT = "{} {} 100 {} {} 50 1e-20 70.0 0.1 1 1 1e-22 {} 69.0 0.1 1 50 1 50 1 50 0.95 a b"
SEARCH = "\n".join(
    HIT.format("p", "-", "n", its, "1e-20") for its in ("PF00001.3", "PF00002.1", "PF00001.3")
)
SCAN = "\n".join(
    HIT.format("n", its, "p", "-", "1e-20") for its in ("PF00001.3", "PF00002.1", "PF00001.3")
)
FOOTER = (
    "\n# Program: hmmsearch\n# Query file: /db/{}.hmm\n# Option settings: "
    "hmmsearch {} x y\n# [ok]\n"
)
INTERPRO = (
    f"p\t{MD5}\t90\tPfam\tPF00001\ta, b\t1\t9\t1e-9\tT\t01-01-2025\n"
    f"p\t{MD5}\t90\tSMART\tSM00001\t\t1\t9\t1e-9\tT\t01-01-2025\tIPR000001\tc\n"
    f"q\t{MD5}\t90\tPFAM\tPF00001\t-\t1\t9\t1e-9\tT\t01-01-2025\t-\t-\t-\t-\n"
    f"q\t{MD5}\t90\tPfam\tPF00002\t-\t5\t20\t1e-9\tT\t01-01-2025\t-\t-\tGO:1\t-\n"
)
SAVED = {
    "g.faa.tsv": INTERPRO,
    "g_InterProScan.csv": "My run\r\nprotein;md5;length\r\n\r\n" + INTERPRO.replace("\t", ";"),
    "g.hmmsearch.domtblout": SEARCH,
    "g.domtblout.txt": SCAN,
    "g.out": SEARCH
    + "\n"
    + HIT.format("p", "-", "n", "PF00009.1", "0.5")
    + FOOTER.format("Pfam-A", "--cpu 2"),
    "g.tblout": (
        "p - n PF00001.3 1e-9 9.0 0.1 1e-9 9.0 0.1 2.1 2 0 0 2 2 2 2 -\nq - n "
        "PF00002.1 1e-9 9.0 0.1 1e-9 9.0 0.1 1.0 1 0 0 1 1 1 1 x y\n"
    ),
    "long.csv": "Genome,Pfam,Count\ng,PF00001,2\ng,pfam00002,1\ng,PF00003,0\n",
    "g.tsv": "domain\tcount\nPF00001.2\t1\nPF00001.3\t1\nPF00002\t1\n",
    "hits.csv": "assembly_accession,protein_id,query_id\ng,p,PF00001\ng,q,PF00001\ng,q,PF00002\n",
    "wide.csv": "Counts;;;\n;PF00001;PF00002;PF00003\ng;2,0;1,0;0\nTotal;2;1;0\n",
    "pandas.csv": ",name,pfam,length,g\n0,one,PF00001,200,2\n1,two,PF00002,350,1\n",
    "organisms.csv": "organism,gene,pfam,start\ng,1,PF00001,5\ng,2,-,\n"
    "g,3,PF00001,7\ng,3,PF00002,90\n",
    "g_protein.csv": "pfam,start,end\nPF00001,1,9\nPF00001,20,29\nPF00002,1,9\n",
    "last.csv": "PF00001,PF00002,genome\n2,1,g\n",
    "g.txt": SEARCH
    + "\n"
    + HIT.format("p", "-", "n", "PF00009.1", "4500")
    + FOOTER.format("Pfam-A", "-E 1e-5"),
    "turned.tsv": "Pfam\tname\tg\nPF00001\tone\t2\nPF00002\ttwo\t1\n",
}


def read(tmp_path, name, text, analysis="Pfam"):
    (tmp_path / name).write_text(text)
    return list(read_genome_file(str(tmp_path / name), analysis))


def counts_of(found):
    entries, table = found.table.counts.tocoo(), found.table
    return {
        (table.genomes[r], table.domains[c]): n
        for r, c, n in zip(*entries.coords, entries.data, strict=True)
    }


@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_same_counts(tmp_path, name):
    (found,) = read(tmp_path, name, SAVED[name])
    assert (found.library, counts_of(found)) == ("Pfam", {("g", "PF00001"): 2, ("g", "PF00002"): 1})


def test_other_libraries_keep_their_names(tmp_path):
    assert read(tmp_path, "g.tsv", INTERPRO, "smart")[0].library == "SMART"
    assert (
        read(tmp_path, "g.out", SEARCH + FOOTER.format("subset", "--cut_ga"))[0].library == "subset"
    )


@pytest.mark.parametrize(
    ("name", "column"), [("hmmscan.domtblout", 1), ("pfam_scan_pl.txt", 5), ("pfam_scan_py.csv", 5)]
)
def test_real_outputs_have_a_hit_a_row(data, name, column):
    lines = (path := data / "domains/formats" / name).read_text().replace(",", " ").splitlines()
    rows = [line.split() for line in lines if line.strip() and not line.startswith(("#", "aln_"))]
    (found,) = read_genome_file(str(path), "Pfam")
    assert {d: n for (_, d), n in counts_of(found).items()} == Counter(
        row[column][:7] for row in rows
    )


def test_a_real_wide_table(data):
    path = data / "domains/formats/traitar_wide_matrix.tsv.gz"
    header, *rows = (
        line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines()
    )
    expected = {
        (r[0], d): float(n)
        for r in rows
        for d, n in zip(header[1:], r[1:], strict=True)
        if float(n)
    }
    assert counts_of(*read_genome_file(str(path), "Pfam")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (INTERPRO[:-40], "line 4 is no row of InterProScan"),
        (
            INTERPRO.replace("Pfam", "CDD").replace("PFAM", "CDD"),
            "no Pfam rows, only 'CDD', 'SMART'",
        ),
        (SEARCH[:-40], "line 3 is no row"),
        (SEARCH.replace("PF0000", "X"), "profiles cannot be told from its proteins"),
        ("genome,pfam,count\ng,PF00001,0.25\n", "'g' has 0.25 of 'PF00001'"),
        ("genome,pfam,count\ng,PF00001,2\ng,PF00001,3\n", "more than one count"),
        ("genome,PF00001,PF00002\ng,1,2\ng,3,4\n", "lists 'g' more than once"),
        ("genome,length\ng,4.6\nh,2.1\n", "'2.1' is no genome's length"),
        (">p\nMKLF?\n", "has '\\?', which is no amino acid"),
        ("genome,pfam,num_hits\ng,PF00001,30\ng,PF00002,5\n", "numbers under 'num_hits'"),
        ("PF00001\t30\nPF00002\t5\nPF00003\t5\n", "has no header"),
        ("  30 PF00001\n   5 PF00002\n   5 PF00003\n", "has no header"),
        ("protein,pfam\np,PF00001\nq,PF00001\nr,PF00002;PF00003\n", "lists several domains"),
        ("", "is empty"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "g.txt", text)


def test_a_sheet_gives_lengths_taxa_and_files(tmp_path):
    (tmp_path / "hits.tsv").write_text(INTERPRO)
    sheet = (
        "Genome;Genome size;GTDB taxonomy;Species;Host;File\n001;4.641.652;"
        "d__Bacteria|g__Escherichia|s__;E. coli;cow;hits.tsv\nb;NA;;;;\n"
    )
    first, counted, second = read(tmp_path, "s.csv", sheet)
    assert (first.genome, first.length, second.length, second.labels) == ("001", 4641652, None, {})
    assert first.labels == {
        "domain": "Bacteria",
        "genus": "Escherichia",
        "species": "E. coli",
        "host": "cow",
    }
    assert counted.table.genomes == ["001"]


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c,x\na,0,2,4,9\nb,2,0,4,9\nx,9,9,9,0\nc,4,4,0,9\n",
        "\ta\tb\tc\na\t0\t2\t4\nb\t\t0\t4\nc\t\t\t0\n",
        "3\na\nb 2\nc 4 4\n",
        "3\na 0 2 4\nb 2 0 4\nc 4 4 0\n",
        "b a 2\nc a 4\nc b 4\n",
        "one,other,distance\nb,a,2\nc,a,4\nc,b,4\n",
        "((a:1,b:1):1,(c:1,x:5):1);",
    ],
)
def test_every_form_gives_the_same_distances(tmp_path, text):
    (tmp_path / "d.txt").write_text(text)
    names, matrix = read_distances(str(tmp_path / "d.txt"), {"a", "b", "c", "d"})
    assert sorted(names) == ["a", "b", "c"]
    assert matrix[np.ix_(*[np.argsort(names)] * 2)].tolist() == [[0, 2, 4], [2, 0, 4], [4, 4, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b a 2\nc a 4\n", "no distance between 'b', 'c'"),
        (",a,b,c\na,0,2,NA\nb,2,0,4\nc,NA,4,0\n", "no distance between 'a', 'c'"),
        ("3\na\nb 2\nc -1 4\n", "no distance between 'a', 'c'"),
        ("b a 99.9\nc a 80.1\nc b 80.2\n", "similarities"),
        (",a,b,c\na,100,9,8\nb,9,100,7\nc,8,7,100\n", "similarities"),
    ],
)
def test_gaps_and_similarities_are_refused(tmp_path, text, message):
    (tmp_path / "d.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_distances(str(tmp_path / "d.txt"), {"a", "b", "c"})
