import csv
import gzip
import pickle
import tracemalloc
from contextlib import suppress

import mappy
import numpy as np
import pytest

from lake.errors import InputError
from lake.formats import classifiers
from lake.formats.classifiers import parse_classifier, read_classifier_bytes
from lake.formats.fasta import read_fasta
from lake.kernels.barcodes import Barcode
from lake.kernels.imported_clades import reference_mismatch
from lake.kernels.sequences import Genome, N, decode, reverse_complement
from lake.kernels.simulation import evolve, mutate, random_genome

MATRIX = np.array([[0, 4, 0], [1, 0, 2], [0, 3, 0], [2, 0, 0]], float)
EXPECTED = [
    ("outer", None, ("a", "b", "c"), [0, 29], b"GC"),
    ("inner", 0, ("a", "b"), [9, 19], b"TA"),
    ("other", None, ("d",), [19], b"T"),
]


def classifier(protocol=4, members=None, **changes):
    clades = {"inner": ["a", "b"], "outer": ["a", "b", "c"], "other": ["d"], "dropped": ["c", "d"]}
    content = {
        "clades": clades | (members or {}),
        "clade_names": np.array(["inner", "outer", "other"]),
        "cssnps": MATRIX,
        "cssnp_pos": np.array([1, 20, 30, 10]),
    }
    return pickle.dumps(content | changes, protocol)


def parsed(content):
    clades = parse_classifier(content, "x.classifier")
    return [(*clade[:3], clade.sites.tolist(), decode(clade.alleles)) for clade in clades]


def refusal(content):
    with pytest.raises(InputError, match=r"^x\.classifier: [^\n]+\Z") as caught:
        parse_classifier(content, "x.classifier")
    return str(caught.value)


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def crafted(shape, dtype, data):
    return Call(*MATRIX.__reduce__()[:2], (1, shape, dtype, False, data))


def read_genome(path):
    return Genome.from_contigs(read_fasta(str(path))).codes


@pytest.fixture(scope="module")
def real(data):
    paths = [data / f"strains/phlame/{name}.classifier" for name in ("Ct", "Ct_manualclades")]
    return [parse_classifier(read_classifier_bytes(str(path)), path.name) for path in paths]


@pytest.fixture(scope="module")
def reference(data):
    return read_genome(data / "strains/reference.fasta.gz")


def test_a_real_classifier_matches_its_text_files(data, real):
    clades, folder = real[0], data / "strains/phlame"
    with gzip.open(folder / "markers.tsv.gz", "rt") as text:
        rows = list(csv.DictReader(text, delimiter="\t"))
    assert sorted(
        (clade.name, site + 1, allele)
        for clade in clades
        for site, allele in zip(clade.sites, decode(clade.alleles).decode(), strict=True)
    ) == sorted((row["clade"], int(row["pos1"]), row["allele"]) for row in rows)
    assert sorted([genome, clade.name] for clade in clades for genome in clade.members) == sorted(
        line.split() for line in (folder / "Ct_cladeIDs.txt").read_text().splitlines()
    )
    for place, clade in enumerate(clades):
        above = "C" if clade.parent is None else clades[:place][clade.parent].name
        assert above == clade.name.rpartition(".")[0]


def test_real_clades_named_by_a_user(real):
    by_tree = {clade.name: clade for clade in real[0]}
    same = {"LGV": "C.2", "T1": "C.1.1", "T2": "C.1.2.2", "ocular": "C.1.2.1"}
    assert {clade.name for clade in real[1]} == set(same)
    for clade in real[1]:
        twin = by_tree[same[clade.name]]
        assert (type(clade.name), clade.parent) == (str, None)
        assert set(clade.members) == set(twin.members)
        assert np.array_equal(clade.sites, twin.sites)
        assert np.array_equal(clade.alleles, twin.alleles)


LAYOUTS = {
    "usual": classifier(),
    "protocol 3": classifier(3),
    "NumPy 1": classifier(3).replace(b"numpy._core", b"numpy.core"),
    "Fortran order": classifier(cssnps=np.asfortranarray(MATRIX)),
    "big-endian": classifier(
        cssnps=crafted((4, 3), np.dtype(">f8"), MATRIX.astype(">f8").tobytes()),
        clade_names=crafted((3,), np.dtype(">U5"), "innerouterother".encode("utf-32-be")),
    ),
    "other numbers": classifier(cssnps=MATRIX.astype("i1"), cssnp_pos=np.array([1.0, 20, 30, 10])),
    "other text": classifier(
        clade_names=["inner", "outer", np.str_("other")], members={"inner": np.array(["a", "b"])}
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_clades(layout):
    assert parsed(LAYOUTS[layout]) == EXPECTED


def test_clades_with_the_same_members_nest_in_the_order_of_the_file():
    clades = parsed(classifier(members={"inner": ["c", "b", "a"]}))
    assert [clade[:2] for clade in clades] == [("inner", None), ("outer", 0), ("other", None)]


BAD = {
    "it is empty": b"",
    "not a binary pickle": b">contig\nACGT\n",
    "not a dictionary": pickle.dumps([1], 4),
    "lacks 'clade_names', 'cssnps', 'cssnp_pos'": pickle.dumps({"clades": {}}, 4),
    "does not map names": classifier(clades=[]),
    "has no clades": classifier(clade_names=[]),
    "lists 'inner' more than once": classifier(clade_names=np.array(["inner", "inner", "other"])),
    "lists 'd' more than once": classifier(members={"other": ["d", "d"]}),
    "more than one entry named 'outer'": classifier(3).replace(b"inner", b"outer"),
    "'other' has no members": classifier(members={"other": []}),
    "'absent' has no members": classifier(clade_names=["inner", "outer", "absent"]),
    "'inner' has no markers": classifier(cssnps=MATRIX * [0, 1, 1]),
    "'outer' and 'other' overlap": classifier(members={"other": ["c", "d"]}),
    "'inner' and 'other' overlap": classifier(members={"other": ["b", "c"]}),
    "printable": classifier(members={"other": ["d\n"]}),
    "not 1 to 255": classifier(clade_names=crafted((1,), np.dtype("U1"), b"\xff" * 4)),
    "must hold text": classifier(clade_names=np.arange(3)),
    "must hold numbers": classifier(cssnps=MATRIX.astype(str)),
    "'cssnps' is not an array": classifier(cssnps=[[1]]),
    "not a 2-dimensional": classifier(cssnps=MATRIX.ravel()),
    "4 positions and 3 clades": classifier(cssnps=MATRIX.T),
    "has 8.0, which is not an allele": classifier(cssnps=MATRIX * 2),
    "has 0.5, which is not an allele": classifier(cssnps=MATRIX / 2),
    "has nan, which is not an allele": classifier(cssnps=MATRIX * np.nan),
    "has 0, which is not a position": classifier(cssnp_pos=np.arange(4)),
    "has 1.5, which is not a position": classifier(cssnp_pos=np.arange(4) + 1.5),
    "has inf, which is not a position": classifier(cssnp_pos=np.full(4, np.inf)),
    f"has {2**63}, which is not": classifier(cssnp_pos=np.full(4, 2**63, np.uint64)),
    "lists 2 more than once": classifier(cssnp_pos=np.array([1, 2, 3, 2])),
    "'clade_names' holds neither": classifier(clade_names=np.array(["a"], object)),
    "'cssnps' holds neither": classifier(cssnps=crafted((4, 3), np.dtype(object), bytes(96))),
    "'cssnp_pos' holds neither": classifier(cssnp_pos=np.zeros(4, [("field", "i8")])),
    "do not fit its shape": classifier(cssnps=crafted((10**6, 10**6), MATRIX.dtype, bytes(8))),
    "the shape (-4, -3)": classifier(cssnps=crafted((-4, -3), MATRIX.dtype, MATRIX.tobytes())),
    "'cssnp_pos' is not an array": classifier(cssnp_pos=Call(np.ndarray, ((2**30, 2**30),))),
    "unexpected LONG_BINPUT": b"\x80\x04Nr\xff\xff\xff\x7f.",
    "unexpected EXT1": b"\x80\x04\x82\x01.",
    "truncated or damaged": b"\x80\x04\x8e" + (2**60).to_bytes(8, "little"),
    "name that is not text": b"\x80\x04})" + b"\x85" * 200_000 + b"Ns.",
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_content_is_refused(cause):
    assert cause in refusal(BAD[cause])


@pytest.mark.parametrize("protocol", [3, 4])
def test_other_globals_are_not_run(tmp_path, protocol):
    content = classifier(protocol, extra=Call(open, (str(tmp_path / "made"), "w")))
    assert "io.open, which was not run" in refusal(content)
    assert not (tmp_path / "made").exists()


def test_damage_is_never_another_kind_of_error():
    rng, content = np.random.default_rng(0), classifier()
    for length in range(len(content)):
        refusal(content[:length])
    for _ in range(2000):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        with suppress(InputError):
            parsed(damaged.tobytes())


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(classifiers, "MAX_ITEMS", 1000)
    assert "1,000 pickle opcodes" in refusal(classifier(extra=[None] * 1000))
    many = np.arange(400).astype(str)
    assert "1,000 members" in refusal(
        classifier(clades=dict.fromkeys(many[:3], many), clade_names=many)
    )
    assert "1,000 markers" in refusal(
        classifier(cssnps=np.ones((400, 3)), cssnp_pos=np.arange(1, 401))
    )
    monkeypatch.setattr(classifiers, "MAX_BYTES", 10**6)
    (tmp_path / "large").write_bytes(gzip.compress(bytes(10**6 + 1)))
    with pytest.raises(InputError, match="large: larger than the limit of 1 MB"):
        read_classifier_bytes(str(tmp_path / "large"))


def test_a_large_classifier_takes_about_one_copy_of_its_matrix():
    names, rows = np.arange(500).astype(str), np.arange(10_000)
    matrix = np.zeros((len(rows), len(names)))
    matrix[rows, rows % len(names)] = 1
    clades = {name: [name] for name in names}
    content = classifier(clades=clades, clade_names=names, cssnps=matrix, cssnp_pos=rows + 1)
    tracemalloc.start()
    found = parse_classifier(content, "large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [clade.sites.tolist() for clade in found] == rows.reshape(-1, 500).T.tolist()
    assert peak < 1.3 * len(content)


def test_the_real_reference_passes(real, reference):
    assert [reference_mismatch(clades, reference) for clades in real] == [None, None]


@pytest.mark.parametrize("accession", ["000093005", "000092665", "000026905", "000318925"])
def test_other_real_assemblies_are_refused(data, real, accession):
    genome = read_genome(data / f"strains/genomes/GCF_{accession}.fna.gz")
    for clades in real:
        assert "by chance" in reference_mismatch(clades, genome)


def test_altered_references_are_refused(real, reference):
    pieces = np.split(reference, [400_000, 500_000, 600_000])
    for clades in real:
        assert "only 1,000,000 bases" in reference_mismatch(clades, reference[:1_000_000])
        for altered in (
            np.delete(reference, 500_000),
            np.insert(reference, 950_000, 0),
            reverse_complement(reference),
            np.concatenate([pieces[0], pieces[2], pieces[1], pieces[3]]),
            np.concatenate([pieces[0], reverse_complement(pieces[1]), *pieces[2:]]),
        ):
            assert "by chance" in reference_mismatch(clades, altered)


@pytest.mark.parametrize("accession", ["000441655", "003788785", "002776845"])
def test_real_recombinants_and_novel_lineages_would_pass(data, real, reference, accession):
    """Each is laid on the reference's positions, as if the classifier had been built on it."""
    genome = read_genome(data / f"strains/genomes/GCF_{accession}.fna.gz")
    laid = np.full(len(reference), N, np.uint8)
    aligner = mappy.Aligner(seq=decode(reference).decode(), preset="asm20")
    for hit in aligner.map(decode(genome).decode()):
        if hit.is_primary and hit.strand == 1:
            site, offset = hit.r_st, hit.q_st
            for length, operation in hit.cigar:
                if operation == 0:
                    laid[site : site + length] = genome[offset : offset + length]
                site += length * (operation != 1)
                offset += length * (operation != 2)
    assert np.mean(laid == N) < 0.01
    assert [reference_mismatch(clades, laid) for clades in real] == [None, None]


LENGTH = 100_000
NODES = ["A", "B", "Aa", "Ab", "Ba", "Bb", "Aaa", "Aab", "Aba", "Abb"]


def simulate(rng, snvs=800, unnamed=()):
    """A genome for each node, named by its path from the root, and the clades of those genomes."""
    root = random_genome(rng, LENGTH)
    genomes = evolve(rng, root, {node: (node[:-1] or None, snvs) for node in NODES})
    tips = [node for node in NODES if node + "a" not in NODES]
    clades = []
    for node in NODES:
        if node not in unnamed:
            members = tuple(tip for tip in tips if tip.startswith(node))
            marks = [(genomes[tip] == genomes[node]) == (tip in members) for tip in tips]
            sites = np.flatnonzero(np.all(marks, axis=0))
            clades.append(Barcode(node, None, members, sites, genomes[node][sites]))
    return genomes | {"": root}, clades


def part_way(rng, genomes, node, share):
    return np.where(rng.random(LENGTH) < share, genomes[node], genomes[node[:-1]])


@pytest.mark.parametrize("unnamed", [(), ("B",), ("A", "B", "Aa", "Ab")])
def test_a_reference_anywhere_on_the_tree_passes_until_it_is_shifted(unnamed):
    rng = np.random.default_rng(1)
    genomes, clades = simulate(rng, unnamed=unnamed)
    strains = [part_way(rng, genomes, node, share) for node in NODES for share in (0.25, 0.5, 1)]
    outgroups = [mutate(rng, genomes[""], LENGTH * percent // 100) for percent in (0, 2, 10)]
    for strain in strains + outgroups:
        assert reference_mismatch(clades, strain) is None
        assert "by chance" in reference_mismatch(clades, np.insert(strain, LENGTH * 3 // 4, 0))


@pytest.mark.parametrize("seed", range(10))
def test_a_reference_with_recombined_blocks_passes(seed):
    rng = np.random.default_rng(seed)
    genomes, clades = simulate(rng)
    strain, *donors = (part_way(rng, genomes, node, rng.random()) for node in rng.choice(NODES, 9))
    for donor in donors:
        start = rng.integers(LENGTH)
        block = slice(start, start + rng.integers(500, 15_000))
        strain[block] = donor[block]
    assert reference_mismatch(clades, mutate(rng, strain, LENGTH // 100)) is None


@pytest.mark.parametrize("snvs", [1, 3, 10, 30])
def test_few_markers_never_refuse_a_true_reference(snvs):
    rng = np.random.default_rng(snvs)
    genomes, clades = simulate(rng, snvs)
    for node in NODES * 3:
        strain = mutate(rng, part_way(rng, genomes, node, rng.random()), LENGTH // 20)
        assert reference_mismatch(clades, strain) is None


def test_the_two_sides_of_the_root_suffice_but_one_clade_does_not():
    rng = np.random.default_rng(2)
    genomes, clades = simulate(rng)
    unrelated = random_genome(rng, LENGTH)
    assert reference_mismatch(clades[:2], genomes[""]) is None
    assert "by chance" in reference_mismatch(clades[:2], unrelated)
    assert reference_mismatch(clades[:1], unrelated) is None
    assert reference_mismatch([], unrelated) is None


def test_ambiguous_bases_are_no_evidence():
    rng = np.random.default_rng(3)
    genomes, clades = simulate(rng)
    for share in (0.5, 1):
        masked = np.where(rng.random(LENGTH) < share, np.uint8(N), genomes["Aab"])
        assert reference_mismatch(clades, masked) is None
