import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from lake.formats.trees import parse_tree
from lake.kernels.ancestral_states import gene_events, gene_rates
from lake.kernels.phylogeny import Tree
from tests.pangenomes import key_of, load, records


@st.composite
def cases(draw, most=7):
    """A tree that may have polytomies and lengths of 0, and one gene that varies on it."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    parts = [f"t{n}" for n in range(draw(st.integers(3, most)))]
    while len(parts) > 1:
        taken = [
            parts.pop(rng.integers(len(parts))) for _ in range(min(rng.integers(2, 5), len(parts)))
        ]
        parts.append(
            "("
            + ",".join(f"{t}:{rng.choice([0, 0.1, 1, 3], p=[0.1, 0.3, 0.3, 0.3])}" for t in taken)
            + ")"
        )
    tree = parse_tree(parts[0], "")
    tree.length[1] += 0.5
    states = rng.permutation(np.arange(len(tree.tips)) < rng.integers(1, len(tree.tips)))
    return tree, states


def plain_parsimony(tree, states):
    children = [np.flatnonzero(tree.parent == node) for node in range(len(tree.parent))]
    at_tip, changes = dict(zip(tree.tips, states, strict=True)), np.zeros((len(children), 2, 2))

    def cost(node, state):
        if node in at_tip:
            return 0 if at_tip[node] == state else np.inf
        return sum(min((state != t) + cost(c, t) for t in (0, 1)) for c in children[node])

    def hand_down(node, weights):
        for child in children[node]:
            for state in (0, 1):
                costs = np.array([(state != t) + cost(child, t) for t in (0, 1)])
                changes[child, state] = weights[state] * (costs == costs.min())
            hand_down(child, changes[child].sum(axis=0))
            changes[child] /= changes[child].sum()

    costs = np.array([cost(0, 0), cost(0, 1)])
    hand_down(0, costs == costs.min())
    return changes[:, 0, 1], changes[:, 1, 0]


@given(cases(most=12))
def test_parsimony_is_the_plain_rule(case):
    tree, states = case
    found = gene_events(tree, states[None], "parsimony")
    assert np.vstack(found) == pytest.approx(np.array(plain_parsimony(tree, states)), abs=1e-12)


def enumerated(tree, states, rate):
    """The likelihood, each node's chance of presence, and the expected gains and losses."""
    lengths = np.fmax(tree.length, 1e-6 * tree.length[1:].mean())
    q, nodes = rate * np.array([[-1.0, 1], [1, -1]]), range(1, len(tree.parent))
    marks = [np.array([[0, rate], [0, 0]]), np.array([[0, 0], [rate, 0]])]
    # Van Loan's integrals: the upper right block counts the marked changes.
    blocks = {
        n: [linalg.expm(np.block([[q, m], [0 * q, q]]) * lengths[n]) for m in marks] for n in nodes
    }
    inner = np.setdiff1d(np.arange(len(tree.parent)), tree.tips)
    total, present, changes = 0, np.zeros(len(tree.parent)), np.zeros((2, len(tree.parent)))
    for history in itertools.product((0, 1), repeat=len(inner)):
        all_states = np.zeros(len(tree.parent), int)
        all_states[inner], all_states[tree.tips] = history, states
        ends = {n: (all_states[tree.parent[n]], all_states[n]) for n in nodes}
        chance = 0.5 * np.prod([blocks[n][0][ends[n]] for n in nodes])
        total, present = total + chance, present + chance * all_states
        for n, (s, t) in ends.items():
            changes[:, n] += [chance * its[s, t + 2] / its[s, t] for its in blocks[n]]
    return total, present / total, changes / total


@given(cases())
def test_likelihood_and_mapping_agree_with_all_histories(case):
    tree, states = case
    (rate,), (logged,) = gene_rates(tree, states[None])
    total, present, changes = enumerated(tree, states, rate)
    assert logged == pytest.approx(np.log(total), abs=1e-6)
    assert (
        all(enumerated(tree, states, rate * by)[0] <= total * (1 + 1e-6) for by in (0.9, 1.1))
        or rate > 10
    )
    expected = changes / np.maximum(changes.sum(axis=0), 1)
    assert np.vstack(gene_events(tree, states[None], "stochastic")) == pytest.approx(
        expected, abs=1e-6
    )
    if np.abs(present - 0.5).min() > 1e-6:
        likeliest, (gains, losses) = (
            (present > 0.5) * 1,
            gene_events(tree, states[None], "likelihood"),
        )
        assert (gains - losses)[0, 1:].tolist() == (likeliest - likeliest[tree.parent])[1:].tolist()


@pytest.mark.parametrize("method", ["parsimony", "likelihood", "stochastic"])
def test_a_ladder_of_20000_tips_neither_overflows_nor_underflows(method):
    tips = 20_000
    parent = np.r_[-1, np.arange(tips - 1).repeat(2) * 2]
    names = tuple(f"t{n}" if n % 2 or n == 2 * tips - 2 else "" for n in range(len(parent)))
    tree = Tree(parent, np.ones(len(parent)), np.ones(len(parent)), names, True)
    presence = np.stack([np.arange(tips) >= 5000, np.arange(tips) % 2 == 0])
    gains, losses = gene_events(tree, presence, method)
    assert (gains + losses)[0].sum() == pytest.approx(1, abs=0.01)
    assert np.isfinite(gains + losses).all()
    assert (gains + losses)[1].sum() >= tips / 2 - 1


def test_parsimony_is_panstripes_on_every_branch_of_every_data_set(data):
    folder = data / "pangenomes"
    sets = [(row["dataset"], None) for row in records(folder / "datasets.tsv")]
    assert len(sets) == 50
    sets += [
        (f"edge_cases/{path.name}", "example" if "example" in path.name else "efaecalis")
        for path in (folder / "edge_cases").glob("*_*")
    ]
    for name, matrix in sets:
        tree, keys, _, presence = load(folder, name, matrix)
        found = dict(
            zip(
                keys[1:], sum(gene_events(tree, presence, "parsimony")).sum(axis=0)[1:], strict=True
            )
        )
        expected = {key_of(row): row["events"] for row in records(folder / name / "branches.tsv")}
        assert found == pytest.approx(expected, abs=1e-9, rel=0), name


@pytest.mark.parametrize(
    ("method", "ending"),
    [("parsimony", "parsimony"), ("likelihood", "ml"), ("stochastic", "stochastic")],
)
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_each_genes_events_are_panstripes_in_any_unit(data, method, ending, unit):
    tree, keys, genes, presence = load(data / "pangenomes", "example")
    found = sum(gene_events(replace(tree, length=tree.length * unit), presence, method))
    expected, rows = np.zeros_like(found), {gene: row for row, gene in enumerate(genes)}
    for row in records(data / f"pangenomes/example/gene_events_{ending}.tsv.gz"):
        expected[rows[row["gene"]], keys.index(key_of(row))] = row["events"]
    assert np.abs(found - expected).max() < 1e-6
