"""The verbs for genomes' protein domains. In each, `where` is an SQL condition on `genomes`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from lake.jobs.api.handle import File, Handle, listed, uri_of, uris_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lake.jobs.domain_clusters import Chosen


class Domains(Handle):
    def add_genomes(
        self,
        files: File | Iterable[File] = (),
        *,
        hmms: File | None = None,
        reference: str | None = None,
        library: str | None = None,
        analysis: str = "Pfam",
        replace: bool = False,
    ) -> None:
        """Add tables of domains, assemblies, proteins, sheets, or a `reference`'s isolates.

        Every sequence is searched with every library of `hmms`. `library` names that, or else
        the given counts. `analysis` chooses InterProScan's rows.
        """
        from lake.jobs.inputs.genomes import Request, add_genomes

        add_genomes(
            self._store,
            Request(uris_of(files), uri_of(hmms), reference, library, analysis, replace),
        )

    def domain_tree(self, *, library: str | None = None, where: str | None = None) -> str:
        """Ward's dendrogram of the RSA distance, as Newick."""
        from lake.formats.trees import format_newick
        from lake.kernels.dendrograms import tree_of_linkage

        chosen = self._chosen(library, where)
        return format_newick(tree_of_linkage(chosen.linkage(), chosen.names))

    def domain_clusters(
        self, clusters: int, *, library: str | None = None, where: str | None = None
    ) -> list[dict[str, Any]]:
        """Each `genome` and its `cluster`, with that dendrogram cut into so many."""
        from lake.jobs.domain_clusters import clusters_of

        return clusters_of(self._chosen(library, where), clusters)

    def evaluate_domains(
        self,
        *,
        by: str | Iterable[str] = (),
        distances: File | None = None,
        clusters: int | None = None,
        min_group: int = 2,
        library: str | None = None,
        where: str | None = None,
    ) -> list[dict[str, Any]]:
        """How the clusters agree with taxa, SNV clades, the columns `by`, and other `distances`."""
        from lake.jobs.domain_clusters import evaluate

        return evaluate(
            self._chosen(library, where), listed(by), uri_of(distances), clusters, min_group
        )

    def domain_robustness(
        self, *, repeats: int = 50, library: str | None = None, where: str | None = None
    ) -> list[dict[str, Any]]:
        """How the dendrograms of 10% to 90% of the families agree with that of all."""
        from lake.jobs.domain_clusters import robustness

        return robustness(self._chosen(library, where), repeats)

    def plot_preston(self, genome: str, *, library: str | None = None) -> Figure:
        """A genome's families by their copies, with the three fits."""
        from lake.jobs.outputs.domain_figures import preston_figure

        return preston_figure(self._snapshot(), genome, library)

    def plot_domain_parameters(
        self, *, by: str = "species", library: str | None = None, where: str | None = None
    ) -> Figure:
        """Mu against sigma squared."""
        from lake.jobs.outputs.domain_figures import parameters_figure

        return parameters_figure(self._chosen(library, where), by)

    def plot_dendrogram(
        self,
        distances: File | None = None,
        *,
        by: str = "species",
        library: str | None = None,
        where: str | None = None,
    ) -> Figure:
        """Ward's dendrogram or, beside that of other `distances`, a tanglegram."""
        from lake.jobs.outputs.domain_figures import dendrogram_figure

        return dendrogram_figure(self._chosen(library, where), by, uri_of(distances))

    def _chosen(self, library: str | None, where: str | None) -> Chosen:
        from lake.jobs.domain_clusters import choose

        return choose(self._snapshot(), library, where)
