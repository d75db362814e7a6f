"""Gathering what each figure of protein domains shows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from lake.formats.addresses import file_name
from lake.jobs.domain_clusters import Chosen, average_linkage, other_distances
from lake.jobs.selection import narrowed
from lake.kernels.abundance_models import Spectrum, expected_octaves, fit_models, octaves
from lake.kernels.dendrograms import tree_of_linkage, untangled
from lake.plots import domains
from lake.store.snapshots import Snapshot


def preston_figure(snapshot: Snapshot, genome: str, library: str | None) -> Figure:
    (row,) = narrowed(snapshot, "domain_sets", genome=genome, library=library)[0].to_dicts()
    observed = octaves(
        spectrum := Spectrum(*(np.array(row[n], float) for n in ("copies", "families")))
    )
    expected = {
        f"{its.model.replace('_', ' ').capitalize()}: AIC {its.aic:,.0f}": observed.sum()
        * expected_octaves(its, len(observed))
        for its in fit_models(spectrum)
        if its.aic is not None
    }
    return domains.draw_preston(observed, expected, genome)


def parameters_figure(chosen: Chosen, by: str) -> Figure:
    mu, sigma = np.array([(row["mu"], row["sigma"]) for row in chosen.rows]).T
    return domains.draw_parameters(
        mu, sigma, list(map(chosen.labels(by).get, chosen.names)), chosen.library
    )


def dendrogram_figure(chosen: Chosen, by: str, distances: str | None) -> Figure:
    """With other `distances`, a tanglegram."""
    labels = chosen.labels(by)
    if distances is None:
        return domains.draw_dendrogram(
            tree_of_linkage(chosen.linkage(), chosen.names), labels, chosen.library
        )
    names, matrix = other_distances(chosen, distances)
    shared = set(names)
    ours = replace(chosen, rows=[row for row in chosen.rows if row["genome"] in shared]).linkage()
    left, right = (tree_of_linkage(its, names) for its in untangled(ours, average_linkage(matrix)))
    return domains.draw_tanglegram(left, right, labels, (chosen.library, file_name(distances)))
