"""The verbs for pangenomes, and their gene gain and loss."""

from typing import Annotated

from typer import Argument, Context, Option

from lake.jobs.cli.add import add
from lake.jobs.cli.options import Replace, open_lake
from lake.jobs.cli.outputs import Image, plot
from lake.jobs.outputs.files import save_figure

_Members = Annotated[list[str] | None, Argument(metavar="PANGENOME", help="Or PANGENOME:CLADE.")]


@add.command("pangenome")
def add_pangenome(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME")],
    matrix: Annotated[
        str | None,
        Option(metavar="FILE", help="Rtab, or from Panaroo, Roary, PIRATE or PPanGGOLiN."),
    ] = None,
    tree: Annotated[str | None, Option(metavar="FILE", help="Newick or NEXUS, and rooted.")] = None,
    reference: Annotated[
        str | None, Option(metavar="NAME", help="Use its tree, and fit its large clades too.")
    ] = None,
    units: Annotated[
        str | None, Option(metavar="years|snvs|...", help="Of the tree. Needed for comparisons.")
    ] = None,
    prune: Annotated[bool, Option("--prune", help="Leave out tips that the matrix lacks.")] = False,
    replace: Replace = False,
) -> None:
    """Add a gene-presence matrix and its tree, for rates of gene gain and loss."""
    open_lake(context).add_pangenome(
        name, matrix, tree, reference=reference, units=units, prune=prune, replace=replace
    )


@add.command("comparison")
def add_comparison(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME")],
    pangenomes: _Members = None,
    covariates: Annotated[
        str | None, Option(metavar="SHEET", help="A column `pangenome`, and the covariates.")
    ] = None,
    use: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A covariate. Repeat it. Default: all.")
    ] = None,
    categories: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="One whose numbers name groups. Repeat it.")
    ] = None,
    replace: Replace = False,
) -> None:
    """Compare pangenomes' gene gain and loss, in pairs or against covariates."""
    open_lake(context).add_comparison(
        name,
        pangenomes or (),
        covariates=covariates,
        use=use or (),
        categories=categories or (),
        replace=replace,
    )


@plot.command("gain-loss")
def plot_gain_loss(
    context: Context,
    kind: Annotated[str, Argument(metavar="KIND")],
    output: Image,
    pangenomes: _Members = None,
    model: Annotated[
        str, Option(metavar="intercept|published", help="The regression to show.")
    ] = "intercept",
) -> None:
    """Gene gain and loss.

    KIND is fit, cumulative, coefficients, residuals or accumulation, for any number of pangenomes;
    or tree, matrix or ordination, for one.
    """
    save_figure(output, open_lake(context).plot_gain_loss(kind, pangenomes or (), model=model))
