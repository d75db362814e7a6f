import numpy as np
import pytest

from lake.kernels.duplicates import SeenFragments
from lake.kernels.reads import ABSENT, ALIGNMENT, KEPT, SOFT_CLIP, Alignments

SITES, LENGTH = 20_000, 150


def kept(starts, sizes=None, reverse=False, batch_size=10**9):
    """Which fragments stay. Without `sizes` they are single reads."""
    rows = np.zeros((len(starts), 2), ALIGNMENT)
    rows["length"], rows["operations"], rows["start"][:, 0] = LENGTH, 1, starts
    if sizes is None:
        rows["fate"][:, 1], rows["reverse"][:, 0] = ABSENT, reverse
    else:
        rows["start"][:, 1], rows["reverse"][:, 1] = starts + sizes - LENGTH, True
    seen, cigars = SeenFragments(SITES + 1000), np.uint32([16 * LENGTH])
    for first in range(0, len(rows), batch_size):
        seen.mark(Alignments(rows[first : first + batch_size], None, None, cigars), np.array([0]))
    return rows["fate"][:, 0] == KEPT


def library(rng, depth, kind):
    count = depth * SITES // LENGTH // (1 if "single" in kind else 2)
    # An enzyme cuts some sites several times as often as their neighbours.
    weights = rng.gamma(3, size=SITES) if "enzyme" in kind else np.ones(SITES)
    starts = rng.choice(SITES, count, p=weights / weights.sum())
    starts = np.sort(starts) if "sorted" in kind else starts
    starts = starts[::-1] if "backwards" in kind else starts
    if "single" in kind:
        return starts, None, rng.random(count) < 0.5
    return starts, rng.normal(350, 0 if "one length" in kind else 50, count).astype(int), False


@pytest.mark.parametrize("depth", [20, 200, 5000])
@pytest.mark.parametrize("order", ["", "sorted", "sorted backwards", "enzyme"])
@pytest.mark.parametrize("kind", ["single", "paired", "one length"])
def test_true_fragments_stay_at_any_depth(kind, order, depth):
    assert kept(*library(np.random.default_rng(0), depth, f"{kind} {order}")).mean() > 0.995


@pytest.mark.parametrize(
    ("kind", "depth", "surplus"),
    [("paired", 5, 0.002), ("paired", 100, 0.01), ("paired", 1000, 0.05), ("single", 10, 0.05)],
)
def test_copies_go_and_leave_about_the_true_number(kind, depth, surplus):
    rng = np.random.default_rng(0)
    starts, sizes, reverse = library(rng, depth, kind)
    count = len(starts)
    order = rng.permutation(np.concatenate([np.arange(count), rng.integers(0, count, count)]))
    reads = starts[order], *((None, reverse[order]) if sizes is None else (sizes[order], False))
    staying = kept(*reads)
    assert 0.995 <= staying.sum() / count <= 1 + surplus
    assert np.array_equal(kept(*reads, batch_size=777), staying)


@pytest.mark.parametrize(("depth", "least"), [(30, 0.96), (100, 0.985), (1000, 0.995)])
def test_single_reads_mostly_stay_where_an_enzyme_is_very_choosy(depth, least):
    rng = np.random.default_rng(0)
    weights = rng.lognormal(0, 1, SITES)
    starts = rng.choice(SITES, depth * SITES // LENGTH, p=weights / weights.sum())
    assert kept(starts, reverse=rng.random(len(starts)) < 0.5).mean() > least


def test_a_crowded_stretch_does_not_shelter_copies_elsewhere():
    rng = np.random.default_rng(0)
    pile, sparse = rng.integers(0, 200, 5000), np.arange(1000, SITES, 50)
    starts = rng.permutation(np.concatenate([pile, sparse, sparse]))
    staying = kept(starts)
    assert staying[starts < 200].mean() > 0.99
    assert staying[starts >= 200].sum() < 1.05 * len(sparse)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_clip_or_an_indel_does_not_hide_a_copy(reverse):
    clip, deletion = 16 * 5 + SOFT_CLIP, 16 * 3 + 2
    cigars = np.uint32([16 * 150, clip, 16 * 140, clip, 16 * 70, deletion, 16 * 80])
    rows = np.zeros((4, 2), ALIGNMENT)
    rows["length"], rows["reverse"], rows["fate"][:, 1] = LENGTH, reverse, ABSENT
    rows["cigar_at"][:, 0], rows["operations"][:, 0] = [0, 1, 4, 0], [1, 3, 3, 1]
    rows["start"][:, 0] = [100, 105, 97 if reverse else 100, 110]
    SeenFragments(SITES).mark(Alignments(rows, None, None, cigars), np.array([0]))
    assert (rows["fate"][:, 0] == KEPT).tolist() == [True, False, False, True]
