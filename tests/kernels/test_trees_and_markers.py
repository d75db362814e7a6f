"""Rooting, branch lengths, markers and names, each against a plain statement of its rule."""

import itertools

import dendropy
import numpy as np
import pytest

from lake.formats.trees import format_newick, parse_tree
from lake.jobs.inputs.names import check_name
from lake.kernels.branch_lengths import scale_to_snvs
from lake.kernels.clade_markers import CladeRules, find_clades
from lake.kernels.clade_names import Lineage, name_clades, remember
from lake.kernels.phylogeny import common_ancestors, ladderize, prune, root_at_midpoint
from lake.kernels.sequences import N
from tests.pangenomes import ladder_newick

seeds = pytest.mark.parametrize("seed", range(25))


def random_tree(rng, tips=14):
    """With polytomies, and a distinct support value on each branch."""
    parts = [f"t{tip}:{rng.uniform(0, 5):.4f}" for tip in range(tips)]
    while len(parts) > 4:
        rng.shuffle(parts)
        size = rng.choice([2, 2, 2, 3]) if len(parts) > 4 else 2
        parts[:size] = [f"({','.join(parts[:size])}){rng.random():.4f}:{rng.uniform(0, 5):.4f}"]
    return parse_tree(f"({','.join(parts)});", "test")


def tips_below(tree):
    return [frozenset(tree.tip_names[a:b]) for a, b in zip(*tree.tip_ranges(), strict=True)]


def distances(tree):
    parsed = dendropy.Tree.get(data=format_newick(tree), schema="newick")
    matrix = parsed.phylogenetic_distance_matrix()
    pairs = itertools.combinations(sorted(parsed.taxon_namespace), 2)
    return {(a.label, b.label): matrix.distance(a, b) for a, b in pairs}


@seeds
def test_midpoint_rooting_balances_the_root_and_keeps_distances_and_supports(seed):
    tree = random_tree(np.random.default_rng(seed))
    rooted = ladderize(root_at_midpoint(tree))
    assert distances(rooted) == pytest.approx(distances(tree))

    sides = dendropy.Tree.get(data=format_newick(rooted), schema="newick").seed_node.child_nodes()
    heights = [side.edge.length + side.distance_from_tip() for side in sides]
    assert heights == pytest.approx([max(distances(tree).values()) / 2] * 2)

    def supports(of):
        everyone = frozenset(of.tip_names)
        splits = zip(tips_below(of), of.support, strict=True)
        return {frozenset([s, everyone - s]): value for s, value in splits if not np.isnan(value)}

    assert supports(rooted) == supports(tree)


@seeds
def test_pruning_keeps_distances(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng)
    kept = set(rng.choice(tree.tip_names, 5, replace=False))
    pruned = prune(tree, kept)
    assert distances(pruned) == pytest.approx(
        {p: d for p, d in distances(tree).items() if {*p} <= kept}
    )
    assert 1 not in np.bincount(pruned.parent[1:])


@seeds
def test_branch_lengths_sum_to_the_parsimony_score(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng)
    alleles = rng.integers(0, N + 1, (len(tree.tips), 30), np.uint8)
    # Sankoff's recursion: the cheapest subtree for each allele at each node.
    cost = np.zeros((len(tree.parent), 30, 4))
    fits = (alleles[..., None] == np.arange(4)) | (alleles[..., None] == N)
    cost[tree.tips] = np.where(fits, 0, np.inf)
    for node in range(len(cost) - 1, 0, -1):
        cost[tree.parent[node]] += np.minimum(cost[node], cost[node].min(axis=1, keepdims=True) + 1)
    assert np.nansum(scale_to_snvs(tree, alleles).length) == cost[0].min(axis=1).sum()


@pytest.mark.parametrize(
    ("newick", "expected"),
    [("((a:1,b:1):3,(c:1,d:1):1);", [6, 2, 0, 2, 0, 1]), ("((a,b),(c,d));", [4, 2, 0, 4, 0, 1])],
)
def test_each_snv_lands_on_its_branch(newick, expected):
    columns = [[1, 1, 0, 0]] * 8 + [[2, 0, 0, 0]] * 2 + [[3, 3, 3, 0]]
    scaled = scale_to_snvs(parse_tree(newick, "test"), np.array(columns, np.uint8).T)
    assert scaled.length[1:].tolist() == expected


@seeds
def test_markers_are_unanimous_inside_and_absent_outside(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, tips=30)
    below = tips_below(tree)
    carried = [[name in below[node] for name in tree.tip_names] for node in range(len(below))]
    alleles = np.repeat(np.array(carried, np.uint8).T, 6, axis=1)
    noisy = rng.random(alleles.shape) < 0.03
    alleles[noisy] = rng.integers(0, N + 1, noisy.sum())

    expected = {}
    for node, inside in enumerate(map(np.array, carried)):
        markers = {
            (site, allele)
            for site, column in enumerate(alleles.T)
            for allele in range(4)
            if set(column[inside]) - {N} == {allele}
            and np.mean(column[inside] == N) < 0.1
            and allele not in column[~inside]
        }
        strong = tree.length[node] >= 1 and tree.support[node] >= 0.2
        if strong and inside.sum() >= 3 and len(markers) >= 3:
            expected[below[node]] = markers

    clades = find_clades(
        tree, alleles, CladeRules(min_branch_snvs=1, min_support=0.2, min_markers=3)
    )
    assert expected
    assert {
        frozenset(c.members): set(zip(c.columns, c.alleles, strict=True)) for c in clades
    } == expected
    for clade in clades:
        around = [other for other in clades if set(other.members) > set(clade.members)]
        smallest = min(around, key=lambda other: len(other.members), default=None)
        assert (None if clade.parent is None else clades[clade.parent]) is smallest


@seeds
def test_a_common_ancestor_is_the_smallest_node_with_all_of_a_group(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng)
    below = tips_below(tree)
    groups = [set(rng.choice(tree.tip_names, size)) for size in (1, 2, 2, 3, 5)]
    *found, stranger = common_ancestors(tree, [its | {"x"} for its in (*groups, set())])
    assert stranger is None
    for group, (node, tips) in zip(groups, found, strict=True):
        smallest = min((its for its in below if group <= its), key=len)
        assert below[node] == set(tree.tip_names[tips]) == smallest


@pytest.fixture(scope="module")
def ladder():
    return parse_tree(ladder_newick(20_000), "test")


def test_a_long_ladder_is_rooted_and_written(ladder):
    tree = ladderize(root_at_midpoint(ladder))
    assert len(parse_tree(format_newick(tree), "test").tips) == 20_000


def test_every_rung_of_a_long_ladder_is_found(ladder):
    found = common_ancestors(ladder, [("t0", name) for name in ladder.tip_names])
    assert [its.tips for its in found] == [slice(0, size) for size in range(1, 20_001)]


def test_the_clades_of_a_long_ladder_are_found(ladder):
    sizes = np.arange(19_900, 0, -100)
    alleles = (np.arange(20_000)[:, None] < np.repeat(sizes, 10)).astype(np.uint8)
    alleles[50::100] = N
    clades = find_clades(ladder, alleles, CladeRules(min_branch_snvs=1))
    assert [len(clade.members) for clade in clades] == sizes.tolist()
    assert [clade.parent for clade in clades] == [None, *range(len(sizes) - 1)]


def named(clades, genomes, earlier):
    members = [frozenset(clade) for clade in clades]
    parents = [
        max((j for j in range(i) if members[j] > members[i]), default=None)
        for i in range(len(members))
    ]
    history = {n: Lineage(frozenset(i), frozenset(o)) for n, (i, o) in earlier.items()}
    return name_clades(members, parents, frozenset(genomes), history)


def test_first_names_follow_the_nesting():
    assert named(["abcd", "abc", "efg"], "abcdefg", {}) == ["C.1", "C.1.1", "C.2"]


def test_deeply_nested_clades_get_names_that_can_serve_as_labels():
    members = [frozenset(map(str, range(size))) for size in range(400, 0, -1)]
    names = name_clades(members, [None, *range(399)], members[0], {})
    assert len(set(names)) == 400
    assert names[126:129] == ["C" + ".1" * 127, "C.2", "C.2.1"]
    for name in names:
        check_name("label", name)


def test_a_name_stays_with_the_smallest_clade_when_its_branch_is_split():
    assert named(["abcx", "abc"], "abcdx", {"C.1": ("abc", "d")}) == ["C.2", "C.1"]


def test_a_name_does_not_pass_to_a_clade_with_former_outsiders():
    assert named(["abcd"], "abcde", {"C.1": ("abc", "de")}) == ["C.2"]


def test_a_parent_that_loses_a_genome_does_not_take_its_childs_place():
    earlier = {"C.1": ("abcp", "xyz"), "C.1.1": ("abc", "pxyz")}
    assert named(["abcq", "abc"], "abcqxyz", earlier) == ["C.2", "C.1.1"]


def test_outsiders_are_remembered_through_a_build_without_them():
    known = remember({}, {"C.1": frozenset("abc")}, frozenset("abcdx"))
    known = remember(known, {"C.1": frozenset("abc")}, frozenset("abcx"))
    assert named(["abcd"], "abcdx", known) == ["C.2"]


def test_a_name_whose_genomes_are_gone_is_not_given_again():
    assert named(["xyz"], "dxyz", {"C.1": ("abc", "d")}) == ["C.2"]
