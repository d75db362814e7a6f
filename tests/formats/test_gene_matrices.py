import gzip

import pytest

from lake import InputError
from lake.formats.covariate_sheets import read_covariates
from lake.formats.gene_matrices import read_matrix

GENOMES = ["001", "b#2", "c 3"]
RTAB = "Gene\t001\tb#2\tc 3\ng1\t1\t1\t1\ng2\t0\t1\t0\ng3\t1\t0\t0\n"
ROARY = (
    '"Gene","Non-unique Gene name","Annotation","No. isolates","No. sequences","Avg sequences per '
    'isolate","Genome Fragment","Order within Fragment","Accessory Fragment","Accessory Order with '
    'Fragment","QC","Min group size nuc","Max group size nuc","Avg group size nuc",'
    '"001","b#2","c 3"\n'
)
FACTS = '"","2,3-kinase ""X""","3","4","1.3","1","7","","","","90","99","95"'
PIRATE = (
    "allele_name gene_family consensus_gene_name consensus_product threshold "
    "alleles_at_maximum_threshold number_genomes average_dose min_dose max_dose "
    "genomes_containing_fissions genomes_containing_duplications number_fission_loci "
    "number_duplicated_loci no_loci products gene_names min_length(bp) max_length(bp) "
    "average_length(bp) cluster cluster_order"
)
LOCI = {"g1": ["A_1", "B_1;B_2", "(C_1:C_2)"], "g2": ["", "B_3", ""], "g3": ["A_2", "", ""]}
SAVED = {
    "rtab": RTAB,
    "copies": RTAB.replace("g1\t1\t1", "g1\t2\t12"),
    "reals": RTAB.replace("\t1", "\t1.0").replace("\t0\n", "\t0.0\n"),
    "words": RTAB.replace("\t1", "\tTRUE").replace("\t0\n", "\tFALSE\n"),
    "r": RTAB.removeprefix("Gene\t"),
    "pandas": RTAB.removeprefix("Gene").replace("\t", ","),
    "spreadsheet": "\ufeffMy genes;;;\r\n;;;\r\n"
    + RTAB.replace("\t", ";").replace("\n", "\r\n")
    + ";;;\r\n",
    "comments": f"# Made today, by hand\n{RTAB}\n# The end\n",
    "remarks": RTAB.replace("\n", "\tchecked\n").replace("3\tchecked", "3\tremarks", 1),
    "reordered": ",001,b#2,Gene,c 3\n0,1,1,g1,1\n1,0,1,g2,0\n2,1,0,g3,0\n3,2,2,Total,1\n",
    "letters": RTAB.replace("\t1", "\tY").replace("\t0\t", "\tN\t").replace("\t0\n", "\tN\n"),
    "ragged": RTAB.replace("\n", "\t\n").replace("c 3\t", "c 3"),
    "digits": "Gene,001,b#2,c 3\ng1,1_1_001,1_2_001,1_3_001\ng2,,1_2_002,.\ng3,1_1_002,,\n",
    "transposed": "genome,g1,g2,g3\n001,1,0,1\nb#2,1,1,0\nc 3,1,0,0\n",
    "roary": ROARY
    + f'"g1",{FACTS},"A_1","B_1\tB_2","C_1"\n"g2",{FACTS},"","B_3",""\n"g3",{FACTS},"A_2","",""\n',
    "ppanggolin": ROARY + f'"g1",{FACTS},1,2,1\n"g2",{FACTS},0,1,0\n"g3",{FACTS},1,0,0\n',
    "panaroo": "Gene,Non-unique Gene name,Annotation,001,b#2,c 3\n"
    + "".join(f"{g},,a protein;another one,{','.join(its)}\n" for g, its in LOCI.items()),
    "pirate": "\n".join(
        map(
            "\t".join,
            [
                PIRATE.split() + GENOMES,
                *([f"{g}_0", g, "x", "y z", *["1"] * 18, *its] for g, its in LOCI.items()),
            ],
        )
    ),
}


def read(tmp_path, text):
    (path := tmp_path / "matrix.gz").write_bytes(gzip.compress(text.encode()))
    return read_matrix(str(path), GENOMES[:2])


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_matrix(tmp_path, form):
    found = read(tmp_path, SAVED[form])
    assert (found.genes, found.genomes) == (["g1", "g2", "g3"], GENOMES)
    assert found.presence().tolist() == [[1, 1, 1], [0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (RTAB.replace("g2\t0", f"g2\t{cell}"), f"line 3 has '{cell}' under '001'")
            for cell in ("NA", "", "0.5", "-1", "x")
        ),
        ("001,b#2,c 3\n1,1,1\n0,1,0\n", "no column of the genes' names"),
        (
            RTAB.replace("\t1", "\tja").replace("\t0\t", "\tnein\t").replace("\t0\n", "\tnein\n"),
            "neither counts nor loci",
        ),
        (RTAB[:-3], "line 4 has 3 cells and the header has 4"),
        (RTAB.replace("c 3", "001"), "more than one genome is named '001'"),
        (RTAB.replace("g2", ""), "line 3 has no name"),
        (RTAB.replace("b#2", ""), "column 3 has no heading"),
        (SAVED["roary"][:-8], "line 4 has"),
        (RTAB.splitlines()[0], "is not a matrix"),
        ("(a,b);\n", "is not a matrix"),
    ],
)
def test_a_bad_matrix_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_genes_of_one_name_are_all_kept(tmp_path):
    assert read(tmp_path, RTAB.replace("g2", "g1").replace("g3", "g1 (2)")).genes == [
        "g1",
        "g1 (3)",
        "g1 (2)",
    ]


def test_covariates_get_their_types_and_incomplete_rows_are_left_out(tmp_path):
    (path := tmp_path / "c.csv").write_text(
        "Lineages\nDataset;Invasive;Age;Site;Note\na;Yes;1,5;gut;w\nb;no;2;Gut;x\nc;NO;3;skin;y\nd;yes;NA;gut;z\ne;no;1;gut;\n"
    )
    assert read_covariates(str(path), ["invasive", "AGE", "site"], "abcd") == {
        "a": {"invasive": True, "age": 1.5, "site": "gut"},
        "b": {"invasive": False, "age": 2, "site": "gut"},
        "c": {"invasive": False, "age": 3, "site": "skin"},
    }
    assert read_covariates(str(path), ["age"], "ab", ["age"])["a"] == {"age": "1,5"}
    with pytest.raises(InputError, match="each row has its own 'note'"):
        read_covariates(str(path), [], "abcd")
    with pytest.raises(InputError, match="has no column 'sex'"):
        read_covariates(str(path), ["sex"], "abcd")
