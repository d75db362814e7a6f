"""The adaptive integration against a plain, dense one that states the model."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.special import logit, logsumexp

from lake.kernels import clade_posterior as model
from lake.kernels import marker_likelihood as numeric
from lake.kernels import marker_tracts
from lake.kernels.marker_evidence import TRACT_LENGTH, summarise

ERROR = 0.002
LEVELS = np.array([0.025, 0.5, 0.975])


def middles(start, end, cells):
    return start + (np.arange(cells) + 0.5) * (end - start) / cells


def likelihood_of(hits, depths, frequency):
    f = frequency[:, None]
    mean = f * (1 - 3 * ERROR) + (1 - f) * ERROR
    size = mean * (1 - mean) / ((numeric.MAPPING_BIAS * f * (1 - f)) ** 2 + ERROR**2) - 1
    usual = stats.betabinom.pmf(hits, depths, mean * size, (1 - mean) * size)
    return (1 - numeric.OUTLIERS) * usual + numeric.OUTLIERS / (depths + 1)


def plain_mosaic(sites, hits, depths, weights):
    lacking = likelihood_of(hits, depths, np.zeros(1))[0]
    abundances = np.sin(middles(0, np.pi / 2, marker_tracts.FREQUENCIES)) ** 2
    logs = []
    for carrying in likelihood_of(hits, depths, abundances):
        imported = marker_tracts.PURITY * carrying + (1 - marker_tracts.PURITY) * lacking
        inside, outside = (
            np.bincount(sites // TRACT_LENGTH, weights * np.log(chances))
            for chances in (imported, lacking)
        )
        for share in marker_tracts.SHARES:
            logs.append(np.log(share * np.exp(inside) + (1 - share) * np.exp(outside)).sum())
    return logsumexp(logs) - np.log(len(logs))


def plain_posterior(evidence, log_mosaic):
    """For each explanation, grids: probabilities over (lower, upper, divergence), and the axes."""
    hits, depths, weights, _ = evidence
    likelihood = partial(likelihood_of, hits, depths)

    def explain(lower, upper, divergence, prior, missing=0):
        low, high = (
            missing * likelihood(zero) + (1 - missing) * likelihood(f) for f in (lower, upper)
        )
        log = np.stack(
            [np.log(d * low[:, None] + (1 - d) * high[None]) @ weights for d in divergence], axis=-1
        )
        with np.errstate(divide="ignore"):
            return log + np.log(prior), (lower, upper, divergence)

    def frequencies(cells):
        return np.sin(middles(floor, np.pi / 2, cells)) ** 2

    floor = np.arcsin(np.sqrt(model.noise_ceiling(ERROR)))
    zero, fine, coarse = np.zeros(1), frequencies(1000), frequencies(160)
    member = middles(0, model.KNOWN_DIVERGENCE, 100)
    member_prior = np.exp(-member / model.MEMBER_DIVERGENCE)
    novel = middles(model.KNOWN_DIVERGENCE, model.MAX_DIVERGENCE, 120)
    gap = logit(coarse)[None, :, None] - logit(coarse)[:, None, None]
    pair_prior = 2 * np.interp(gap, [numeric.MIN_GAP, numeric.FULL_GAP], [0, 1]) / len(coarse) ** 2
    known = model.KNOWN_DIVERGENCE / model.MAX_DIVERGENCE
    none, one, relative, two = model.PRIORS
    explanations = [
        [explain(zero, np.sin(middles(0, floor, 200)) ** 2, zero, none / 200)],
        [
            explain(zero, fine, member, one * member_prior / member_prior.sum() / len(fine)),
            explain(coarse, coarse, member, two * known * pair_prior / len(member)),
        ],
        [explain(zero, fine, novel, relative / len(novel) / len(fine))],
        [explain(coarse, coarse, novel, two * (1 - known) * pair_prior / len(novel))],
    ]

    def log_mass(grids):
        return logsumexp([logsumexp(log) for log, _ in grids])

    def log_total():
        return log_mass([grid for grids in explanations for grid in grids])

    _, clade, relatives, both = explanations
    lone = relatives[0][0]
    tilted = lone + model.MOSAIC_TILT * novel
    lone[:] = np.logaddexp(
        lone, np.log(model.MOSAIC_PRIOR) + log_mosaic + tilted - logsumexp(tilted)
    )
    if log_mass([clade[1], both[0]]) - log_total() > np.log(model.TWO_STRAINS_SEEN):
        either = middles(0, model.MAX_DIVERGENCE, 57)
        for missing, prior in model.MISSING_PRIORS.items():
            log, _ = explain(coarse, coarse, either, prior * pair_prior / len(either), missing)
            if missing > model.KNOWN_DIVERGENCE:
                further = (coarse[None, :] > 2 * coarse[:, None])[..., None]
                for part, lacking in ((~further, 0 * either), (further, either)):
                    mass = logsumexp(log, axis=0, b=part / 10, keepdims=True)
                    for shift in middles(-0.05, 0.05, 10):
                        shown = missing + (1 - missing) * lacking + shift
                        relatives.append(
                            (mass, (zero, coarse, shown.clip(0, model.MAX_DIVERGENCE)))
                        )
                continue
            near = either < model.KNOWN_DIVERGENCE
            clade.append((log[..., near], (coarse, coarse, either[near])))
            both.append((log[..., ~near], (coarse, coarse, either[~near])))
    total = log_total()
    return [[(np.exp(log - total), axes) for log, axes in grids] for grids in explanations]


def plain_quantiles(grids, axis):
    values = np.concatenate([axes[axis] for _, axes in grids])
    mass = np.concatenate([mass.sum(axis=tuple({0, 1, 2} - {axis})) for mass, _ in grids])
    order = np.argsort(values)
    return values[order][np.searchsorted(np.cumsum(mass[order]) / mass.sum(), LEVELS)]


@pytest.mark.parametrize("seed", range(20))
def test_adaptive_grids_agree_with_a_dense_one(seed):
    rng = np.random.default_rng(seed)
    markers, depth = rng.choice([15, 60, 300]), rng.choice([0.2, 1, 3, 10])
    clade = rng.choice([0, rng.uniform(0, 1)])
    relative = rng.choice([0, rng.uniform(0, 1 - clade)])
    frequency = clade + relative * (rng.random(markers) > rng.uniform(0, 0.9))
    if seed % 4 == 0:
        frequency *= rng.random(markers) > rng.uniform(0, 0.5)
    depths = rng.poisson(depth, markers)
    hits = rng.binomial(depths, frequency * (1 - 4 * ERROR) + ERROR)
    reads = np.arange(markers) * 2000, hits, depths, rng.uniform(0.3, 1, markers)
    evidence = summarise(*reads)

    found = model.posterior(evidence, ERROR)
    for explanation, grids in enumerate(plain_posterior(evidence, plain_mosaic(*reads))):
        cells, probability = found[explanation], sum(mass.sum() for mass, _ in grids)
        assert cells.mass.sum() == pytest.approx(probability, abs=0.01)
        # Calls read the lower frequency only where it is the clade's.
        axes = (0, 1, 2) if cells is found.both else (1, 2)
        for axis in axes if probability > 0.3 else ():
            quantiles = numeric.quantiles(cells[1 + axis], cells.mass, LEVELS)
            assert quantiles == pytest.approx(plain_quantiles(grids, axis), abs=0.015)


def test_quantiles_of_a_mixture_of_ranges():
    found = numeric.quantiles(np.array([[0, 0.2], [0.6, 1]]), np.array([1.0, 3.0]), LEVELS)
    assert found == pytest.approx([0.02, 0.6 + 0.4 / 3, 1 - 0.4 / 30], abs=1e-6)
