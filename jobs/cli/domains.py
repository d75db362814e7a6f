"""The verbs for genomes' protein domains."""

from typing import Annotated

import typer
from typer import Argument, Context, Option

from lake.jobs.cli.add import add
from lake.jobs.cli.options import Replace, open_lake
from lake.jobs.cli.outputs import Image, plot
from lake.jobs.outputs.files import save_figure

domains = typer.Typer(no_args_is_help=True, help="Cluster genomes by their protein domains.")

_Library = Annotated[str | None, Option(metavar="NAME", help="Needed if the lake has several.")]
_Where = Annotated[str | None, Option(metavar="SQL", help="A condition on the view `genomes`.")]
_By = Annotated[str, Option(metavar="COLUMN", help="The rank, or column of a sheet, to colour by.")]
_Distances = Annotated[
    str | None, Option(metavar="FILE", help="Another matrix of distances, or a tree.")
]


@add.command("genomes")
def add_genomes(
    context: Context,
    files: Annotated[list[str] | None, Argument(metavar="SHEET | FILE")] = None,
    hmms: Annotated[
        str | None, Option(metavar="FILE", help="Profiles, such as Pfam-A.hmm.gz.")
    ] = None,
    reference: Annotated[str | None, Option(metavar="NAME", help="Add its isolates.")] = None,
    library: Annotated[
        str | None, Option(metavar="NAME", help="A name for --hmms, or for the counts' library.")
    ] = None,
    analysis: Annotated[str, Option(metavar="NAME", help="InterProScan's rows to count.")] = "Pfam",
    replace: Replace = False,
) -> None:
    """Add genomes' protein domains, or their sequences to search.

    Files are from InterProScan, hmmsearch, hmmscan or pfam_scan, tables of counts, assemblies or
    proteins. A sheet has genome, and any of genome_length, taxonomy and file.
    """
    open_lake(context).add_genomes(
        files or (),
        hmms=hmms,
        reference=reference,
        library=library,
        analysis=analysis,
        replace=replace,
    )


@domains.command()
def tree(context: Context, library: _Library = None, where: _Where = None) -> None:
    """Print Ward's dendrogram of the RSA distance, as Newick."""
    print(open_lake(context).domain_tree(library=library, where=where))


@domains.command()
def clusters(
    context: Context,
    count: Annotated[int, Argument(metavar="COUNT")],
    library: _Library = None,
    where: _Where = None,
) -> None:
    """Print each genome's cluster, as CSV."""
    import csv
    import sys

    from lake.formats.sheets import inert

    rows = open_lake(context).domain_clusters(count, library=library, where=where)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([("genome", "cluster"), *((inert(r["genome"]), r["cluster"]) for r in rows)])


@domains.command()
def evaluate(
    context: Context,
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help="Of a sheet. Repeat it.")] = None,
    distances: _Distances = None,
    clusters: Annotated[
        int | None, Option(metavar="N", help="Compare with --distances at this cut too.")
    ] = None,
    min_group: Annotated[
        int, Option(metavar="N", help="Leave out smaller groups. The paper has 10.")
    ] = 2,
    library: _Library = None,
    where: _Where = None,
) -> None:
    """Compare the clusters with each rank of taxa, with SNV clades, and with other distances."""
    from lake.jobs.cli.display import table

    rows = open_lake(context).evaluate_domains(
        by=by or (),
        distances=distances,
        clusters=clusters,
        min_group=min_group,
        library=library,
        where=where,
    )
    print(table(rows))


@domains.command()
def robustness(
    context: Context,
    repeats: Annotated[int, Option(metavar="N", help="For each share of the families.")] = 50,
    library: _Library = None,
    where: _Where = None,
) -> None:
    """Compare the dendrogram with those from random shares of the families."""
    from lake.jobs.cli.display import table

    print(
        table(open_lake(context).domain_robustness(repeats=repeats, library=library, where=where))
    )


@plot.command("preston")
def plot_preston(
    context: Context,
    genome: Annotated[str, Argument(metavar="GENOME")],
    output: Image,
    library: _Library = None,
) -> None:
    """A genome's families of domains by their copies, with the three fits."""
    save_figure(output, open_lake(context).plot_preston(genome, library=library))


@plot.command("domain-parameters")
def plot_domain_parameters(
    context: Context,
    output: Image,
    by: _By = "species",
    library: _Library = None,
    where: _Where = None,
) -> None:
    """Genomes' mu against sigma squared."""
    draw = open_lake(context).plot_domain_parameters
    save_figure(output, draw(by=by, library=library, where=where))


@plot.command("dendrogram")
def plot_dendrogram(
    context: Context,
    output: Image,
    distances: _Distances = None,
    by: _By = "species",
    library: _Library = None,
    where: _Where = None,
) -> None:
    """Genomes by their domains. With --distances, a tanglegram."""
    draw = open_lake(context).plot_dendrogram
    save_figure(output, draw(distances, by=by, library=library, where=where))
