"""Gathering what each figure of gene gain and loss shows."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from scipy import sparse

from lake.errors import InputError, first_few
from lake.jobs.inputs.comparisons import members_named
from lake.jobs.stored_pangenomes import branches_of, clade_rows, label_of, load_block, tree_of
from lake.kernels.accessory_genome import accumulation, ordination
from lake.kernels.gene_turnover import TERMS, Branches, design_of
from lake.kernels.phylogeny import Tree, node_heights
from lake.kernels.tweedie import quantile_residuals
from lake.kernels.tweedie_regression import Fit, influences
from lake.plots.gene_trees import draw_events, draw_matrix
from lake.plots.gene_turnover import Band, Points, draw_intervals, draw_series
from lake.plots.style import plain
from lake.store.connection import query
from lake.store.pangenome_schemas import (
    BRANCH_EVENTS,
    GAIN_LOSS,
    GAIN_LOSS_RATES,
    GENE_BLOCKS,
    PANGENOMES,
)
from lake.store.schemas import CLADE_MEMBERS
from lake.store.snapshots import Snapshot

logger = logging.getLogger(__name__)

_PIXELS, _ORDERS, _ENTRIES_TO_ORDER = 1500, 100, 10**9


@dataclass
class _Shown:
    """A pangenome, or one of its clades."""

    snapshot: Snapshot
    record: dict[str, Any]
    model: str

    @property
    def name(self) -> str:
        return label_of(self.record)

    @property
    def units(self) -> str | None:
        """Those of its results, which may be from an earlier tree."""
        fitted = self.snapshot.records(GAIN_LOSS, pangenome=self.record["pangenome"], clade="")
        return (fitted or [self.record])[0]["units"] or None

    @cached_property
    def rows(self) -> pa.Table:
        record = self.record
        if not len(rows := self.snapshot.read(BRANCH_EVENTS, pangenome=record["pangenome"])):
            raise InputError(f"pangenome {self.name!r} has no results; see `status`")
        key = {name: record[name] for name in ("reference", "clade")}
        members = (
            self.snapshot.read(CLADE_MEMBERS, **key)["genome"].to_pylist() if key["clade"] else []
        )
        if members and len(set(members).intersection(tree_of(rows).tip_names)) < 2:
            raise InputError(f"the matrix of {self.name!r} has under two of that clade's genomes")
        return clade_rows(rows, members)

    @cached_property
    def tree(self) -> Tree:
        return tree_of(self.rows)

    @cached_property
    def branches(self) -> Branches:
        return branches_of(self.rows)

    def results(self) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """Its rate, and the model's coefficients."""
        key = {name: self.record[name] for name in GAIN_LOSS.key}
        if not (rates := self.snapshot.records(GAIN_LOSS, **key)):
            raise InputError(
                f"{self.name!r} has not been fitted; see `status`, and gain_loss.min_clade_genomes"
            )
        return rates[0], {
            r["term"]: r for r in self.snapshot.records(GAIN_LOSS_RATES, **key, model=self.model)
        }

    def fit(self) -> Fit | None:
        terms = self.results()[1]
        if (core := terms["core"])["estimate"] is None:
            return None
        coefficients = np.array([terms[term]["estimate"] for term in TERMS[self.model]])
        return Fit("ok", coefficients, core["power"], core["dispersion"])

    def presence(self) -> sparse.csr_array:
        """[genes, tips]"""
        parts, record = [], self.record
        for stored in self.snapshot.records(GENE_BLOCKS, pangenome=record["pangenome"]):
            block = load_block(self.snapshot.store.location, record["genomes"], stored["genes"])
            column = {genome: place for place, genome in enumerate(block.genomes)}
            if not column.keys() >= set(tips := self.tree.tip_names):
                raise InputError(f"pangenome {self.name!r} has changed; refresh first")
            parts.append(sparse.csr_array(block.presence()[:, [column[name] for name in tips]]))
        return sparse.vstack(parts, "csr")

    def accessory(self) -> sparse.csr_array:
        carriers = np.diff((presence := self.presence()).indptr)
        varying = np.flatnonzero((carriers > 0) & (carriers < presence.shape[1]))
        if len(varying) < 3:
            raise InputError(f"{self.name!r} has under three accessory genes")
        return presence[varying]


def gain_loss_figure(snapshot: Snapshot, kind: str, names: Sequence[str], model: str) -> Figure:
    for what, given, known in (("figure", kind, _FIGURES), ("model", model, TERMS)):
        if given not in known:
            raise InputError(f"there is no {what} {given!r}, only: {', '.join(known)}")
    if not (names := names or snapshot.read(PANGENOMES)["pangenome"].to_pylist()):
        raise InputError("the lake has no pangenome")
    if len(names) > 1 and kind in ("tree", "matrix", "ordination"):
        raise InputError(f"that figure shows one pangenome; choose from {first_few(names)}")
    records = members_named(snapshot, names)
    failed = {name for (name,) in query(snapshot, "FROM failed_pangenomes").fetchall()}
    if stale := sorted(failed.intersection(record["pangenome"] for record in records)):
        logger.warning("The results of %s are stale; see `status`.", first_few(stale))
    return _FIGURES[kind]([_Shown(snapshot, record, model) for record in records])


def _units(shown: Sequence[_Shown]) -> str:
    if len(units := {its.units or "unknown units" for its in shown}) > 1:
        raise InputError(f"one axis cannot show trees in {' and in '.join(sorted(units))}")
    return plain(units.pop())


def _fit(shown: Sequence[_Shown]) -> Figure:
    points, bands = {}, {}
    for its in shown:
        length, depth, is_tip, events = branches = its.branches
        points[its.name] = Points(length, events, is_tip.astype(float))
        if found := its.fit():
            x = np.linspace(0, length[~is_tip].max(), 100)
            along = design_of(Branches(x, 0 * x + depth[~is_tip].mean(), x < 0, x), its.model)
            moves = influences(found, design_of(branches, its.model), events)
            reach = 1.96 * np.sqrt(((along @ (moves.T @ moves)) * along).sum(axis=1).clip(0))
            linear = along @ found.coefficients + np.outer([0, -1, 1], reach)
            bands[its.name] = Band(x, *(np.exp(linear.clip(max=50)) if found.power else linear))
    labels = f"Branch length ({_units(shown)})", "Genes gained or lost"
    return draw_series(points, bands, labels, "The fit for internal branches; tips are hollow")


def _cumulative(shown: Sequence[_Shown]) -> Figure:
    points = {}
    for its in shown:
        tree, events = its.tree, np.r_[0, its.rows["events"].to_numpy()]
        totals = node_heights(Tree(tree.parent, events, tree.support, tree.names, True))
        points[its.name] = Points(
            node_heights(tree), totals, np.r_[0, its.rows["is_tip"].to_numpy()]
        )
    labels = f"Distance from the root ({_units(shown)})", "Genes gained or lost since the root"
    return draw_series(points, {}, labels, "Each node; tips are hollow")


def _coefficients(shown: Sequence[_Shown]) -> Figure:
    results, model = [its.results() for its in shown], shown[0].model
    panels = {
        f"Genes / {_units(shown)}": [(r["rate"], r["rate_low"], r["rate_high"]) for r, _ in results]
    }
    for term in TERMS[model]:
        rows = (terms[term] for _, terms in results)
        panels[term] = [(r["estimate"], r["ci_low"], r["ci_high"]) for r in rows]
    title = f"The rate and the {model} model, with 95% intervals"
    return draw_intervals([its.name for its in shown], panels, title)


def _residuals(shown: Sequence[_Shown]) -> Figure:
    points, label = {}, "Pearson residual"
    for its in shown:
        if not (found := its.fit()):
            raise InputError(f"{its.name!r} has no fit; `gain_loss_rates` has the reason")
        y, means = its.branches.events, found.means(design_of(its.branches, its.model))
        residuals = (y - means) / np.sqrt(found.dispersion * np.abs(means) ** found.power)
        if found.power > 1:
            residuals = quantile_residuals(y, means, found.dispersion, found.power)
            label = "Quantile residual"
        points[its.name] = Points(np.arcsinh(means), residuals, its.branches.is_tip.astype(float))
    figure = draw_series(points, {}, ("Fitted events", label), "Each branch; tips are hollow")
    axes, ticks = figure.axes[0], [0, *(m * 10**n for n in range(7) for m in (1, 3))]
    limits = axes.get_xlim()
    axes.set(xticks=np.arcsinh(ticks), xticklabels=[f"{tick:,}" for tick in ticks], xlim=limits)
    axes.axhline(0, color="grey", linewidth=0.6)
    return figure


def _tree(shown: Sequence[_Shown]) -> Figure:
    its, unit = shown[0], f"Distance from the root ({_units(shown)})"
    return draw_events(its.tree, its.rows["events"].to_numpy(), its.name, unit)


def _matrix(shown: Sequence[_Shown]) -> Figure:
    presence = (its := shown[0]).accessory()
    carriers, first = np.diff(presence.indptr), presence.indices[presence.indptr[:-1]]
    presence = presence[np.lexsort((first, -carriers))].astype(np.float32)

    def averaging(size: int) -> sparse.csr_array:
        pixel = np.arange(size) * min(size, _PIXELS) // size
        return sparse.csr_array(
            ((1 / np.bincount(pixel)[pixel]).astype(np.float32), (pixel, np.arange(size)))
        )

    genes, tips = presence.shape
    image = (averaging(genes) @ presence @ averaging(tips).T).toarray().T
    return draw_matrix(its.tree, image, genes, its.name, _units(shown).capitalize())


def _accumulation(shown: Sequence[_Shown]) -> Figure:
    bands = {}
    for its in shown:
        presence = its.presence()
        curves = accumulation(
            presence, int(np.clip(_ENTRIES_TO_ORDER // (presence.nnz + 1), 10, _ORDERS))
        )
        x = np.arange(1.0, presence.shape[1] + 1)
        bands[its.name] = Band(x, curves.mean(axis=0), *np.quantile(curves, [0.025, 0.975], axis=0))
    title = "Genes seen, in random orders of the genomes"
    return draw_series({}, bands, ("Genomes", "Genes"), title)


def _ordination(shown: Sequence[_Shown]) -> Figure:
    if len((its := shown[0]).tree.tips) < 3:
        raise InputError(f"{its.name!r} has under three genomes")
    places, shares = ordination(its.accessory())
    first, second = (f"PC{n} ({share:.0%})" for n, share in enumerate(shares, 1))
    return draw_series(
        {its.name: Points(*places.T)}, {}, (first, second), "Genomes, by their accessory genes"
    )


_FIGURES: dict[str, Callable[[Sequence[_Shown]], Figure]] = {
    its.__name__[1:]: its
    for its in (
        _fit,
        _cumulative,
        _coefficients,
        _residuals,
        _tree,
        _matrix,
        _accumulation,
        _ordination,
    )
}
