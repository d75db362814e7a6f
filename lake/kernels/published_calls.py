"""A clade's call by the published zero-inflated model, in the terms of this project's calls."""

from __future__ import annotations

import numpy as np

from lake.kernels.clade_calls import Call, Reads
from lake.kernels.clade_posterior import MAX_DIVERGENCE
from lake.kernels.zero_inflated import PublishedRules, fit_bayesian, fit_maximum_likelihood


def call_as_published(reads: Reads, bayesian: bool, rules: PublishedRules) -> Call:
    """The paper has only present or not. The other statuses say which threshold was missed."""
    fit = (fit_bayesian if bayesian else fit_maximum_likelihood)(reads.hits, reads.depths, rules)
    markers = int(np.count_nonzero(reads.depths)), int(np.count_nonzero(reads.hits))
    if fit is None:
        total = int(reads.depths.sum())
        # About the upper 97.5% limit of a Poisson count.
        high = min((np.sqrt(reads.hits.sum() + 1) + 1) ** 2 / max(total, 1), 1.0)
        # The thresholds would have let a clade at 10% through.
        enough = total >= 10 * (rules.min_markers_seen + 2 * rules.min_markers_seen**0.5)
        status = "absent" if enough else "low_coverage"
        return Call(status, 0.0, 0.0, float(high), 0.0, None, None, None, 0.0, *markers)
    described = fit.divergence, fit.divergence_low, fit.divergence_high, fit.probability, *markers
    if fit.present:
        return Call(
            "present", fit.abundance, fit.abundance_low, fit.abundance_high, 0.0, *described
        )
    if fit.divergence_low <= rules.max_interval_start:
        return Call("low_coverage", 0.0, 0.0, fit.abundance_high, 0.0, *described)
    if fit.divergence > MAX_DIVERGENCE:
        return Call("absent", 0.0, 0.0, 0.0, 0.0, *described)
    return Call("novel", 0.0, 0.0, 0.0, fit.abundance, *described)
