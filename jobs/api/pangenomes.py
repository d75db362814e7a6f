"""The verbs for pangenomes, and their gene gain and loss."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from lake.jobs.api.handle import File, Handle, listed, uri_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Pangenomes(Handle):
    def add_pangenome(
        self,
        name: str,
        matrix: File | None = None,
        tree: File | None = None,
        *,
        reference: str | None = None,
        units: str | None = None,
        prune: bool = False,
        replace: bool = False,
    ) -> None:
        """Add a gene-presence matrix with its `tree`, or with a `reference` whose tree it uses.

        `units` are those of the tree's branches. `prune` leaves out tips that the matrix lacks.
        """
        from lake.jobs.inputs.pangenomes import Request, add_pangenome

        add_pangenome(
            self._store,
            Request(name, uri_of(matrix), uri_of(tree), reference, units, prune, replace),
        )

    def add_comparison(
        self,
        name: str,
        pangenomes: str | Iterable[str] = (),
        *,
        covariates: File | None = None,
        use: str | Iterable[str] = (),
        categories: str | Iterable[str] = (),
        replace: bool = False,
    ) -> None:
        """Compare `pangenomes` in pairs, or against the `covariates` of a sheet, or those to `use`.

        `categories` are columns whose numbers name groups. A clade is named as PANGENOME:CLADE.
        """
        from lake.jobs.inputs.comparisons import add_comparison

        add_comparison(
            self._snapshot(),
            name,
            listed(pangenomes),
            uri_of(covariates),
            listed(use),
            listed(categories),
            replace,
        )

    def plot_gain_loss(
        self, kind: str, pangenomes: str | Iterable[str] = (), *, model: str = "intercept"
    ) -> Figure:
        """`kind` is fit, cumulative, coefficients, residuals, accumulation, tree, matrix or
        ordination. The last three show one pangenome, and the others all by default."""
        from lake.jobs.outputs.pangenome_figures import gain_loss_figure

        return gain_loss_figure(self._snapshot(), kind, listed(pangenomes), model)
