"""The panels on gene gain and loss and on protein domains. Genomes belong to no cohort."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from lake.jobs.report.panels import MOST_OF_A_KIND, Panel, Rows, Scope, literal
from lake.jobs.stored_pangenomes import label_of
from lake.kernels.dendrograms import tree_of_linkage, ward
from lake.plots.domains import draw_dendrogram
from lake.plots.gene_turnover import draw_intervals

_MOST_RATES, _MOST_CLUSTERED, _MOST_NAMED = 60, 2000, 70


def gain_and_loss(scope: Scope) -> Iterator[Panel]:
    for units in scope.names("select distinct coalesce(units, '') from gain_loss order by 1"):
        yield Panel(
            f"Rates, in {units or 'unknown units'}",
            "Genes gained or lost in a unit of branch length, with 95% intervals. Only internal "
            "branches count, since tips also hold errors of annotation. The figure has up to "
            f"{_MOST_RATES} of the largest trees.",
            f"""
            select pangenome, clade, n_genomes, rate, rate_low, rate_high, status
            from gain_loss where coalesce(units, '') = {literal(units)}
            order by n_genomes desc, pangenome, clade
            """,
            partial(_draw_rates, units),
        )
    yield Panel(
        "Pairs",
        "The second's rate over the first's.",
        """
        select comparison, concat_ws(':', pangenome_a, clade_a) as first,
            concat_ws(':', pangenome_b, clade_b) as second,
            ratio, ratio_low, ratio_high, p_value, q_value, status
        from rate_comparisons where term = 'rate' order by p_value, comparison, first, second
        """,
    )
    yield Panel(
        "Covariates",
        "How the rate changes with each, across pangenomes.",
        """
        select comparison, covariate, level, baseline, ratio, ratio_low, ratio_high, p_value, status
        from rate_associations where term = 'rate' order by p_value, comparison, covariate, level
        """,
    )


def domains(scope: Scope) -> Iterator[Panel]:
    yield Panel(
        "Genomes",
        "A genome needs a length and a good fit to have distances.",
        """
        select library, coalesce(left_out, 'it has distances') as state, count(*) as genomes
        from domain_points group by all order by library, genomes desc, state
        """,
    )
    libraries = (
        "select library from domain_points where left_out is null group by library "
        f"having count(*) > 1 order by count(*) desc, library limit {MOST_OF_A_KIND}"
    )
    for library in scope.names(libraries):
        own = f"where library = {literal(library)} and left_out is null"
        species = f"select distinct species from domain_points {own} and species is not null"
        lineage = "species" if len(scope.names(species)) > 1 else "label"
        yield Panel(
            f"Distances by {library}",
            "Ward's dendrogram of the genomes' mu, sigma and density of domains, coloured by "
            f"{lineage.replace('label', 'main clade')}. At most {_MOST_CLUSTERED:,} genomes are "
            "drawn, chosen at random.",
            f"""
            select genome, {lineage} as lineage, mu, sigma, density
            from domain_points left join (
                select genome, min(label) as label
                from levels join clade_members using (reference, clade)
                where level = 'default' group by genome
            ) using (genome)
            {own}
            order by md5(genome) limit {_MOST_CLUSTERED}
            """,
            _draw_dendrogram,
            tabulated=False,
        )
    yield Panel(
        "Outliers",
        "Genomes over five times as far from the middle of their species as is usual in it. A "
        "broken assembly does that too.",
        """
        select library, species, genome, distance, score from domain_outliers()
        where outlier order by score desc, genome
        """,
    )


def _draw_rates(units: str, rows: Rows) -> Figure | None:
    fitted = [row for row in rows if row["rate"] is not None][:_MOST_RATES]
    if not fitted:
        return None
    fitted.sort(key=lambda row: -row["rate"])
    names = list(map(label_of, fitted))
    rates = [(row["rate"], row["rate_low"], row["rate_high"]) for row in fitted]
    return draw_intervals(names, {f"Genes / {units or 'unit of length'}": rates}, "")


def _draw_dendrogram(rows: Rows) -> Figure:
    linkage = ward(np.array([(row["mu"], row["sigma"], row["density"]) for row in rows]))
    tree = tree_of_linkage(linkage, [row["genome"] for row in rows])
    groups = {row["genome"]: row["lineage"] for row in rows}
    return draw_dendrogram(tree, groups, "", _MOST_NAMED)
