"""The `report`, `plot` and `export` verbs."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from lake.jobs.cli.options import Reference, open_lake
from lake.jobs.outputs.files import save_figure

logger = logging.getLogger(__name__)

plot = typer.Typer(no_args_is_help=True, help="Draw a figure.")
export = typer.Typer(no_args_is_help=True, help="Write results in another tool's format.")

Image = Annotated[Path, Option("-o", "--output", metavar="FILE", help="A .png, .svg or .pdf.")]
_Level = Annotated[str, Option(metavar="NAME", help="The clades to colour.")]
Cohort = Annotated[str | None, Option(metavar="NAME", help="Only this cohort.")]


def report(
    context: Context,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The page.")] = Path(
        "report.html"
    ),
    cohort: Cohort = None,
    variable: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Metadata to test. Repeat it.")
    ] = None,
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also save each figure here.")
    ] = None,
    figure_format: Annotated[
        str, Option("--format", metavar="png|svg|pdf", help="Of the saved figures.")
    ] = "png",
) -> None:
    """Write the lake's contents and results as one HTML file."""
    open_lake(context).report(
        output,
        cohort=cohort,
        variables=variable or (),
        figures=figures,
        figure_format=figure_format,
    )
    logger.info("Wrote %s%s.", output, f", and its figures in {figures}" if figures else "")


@plot.command("tree")
def plot_tree(
    context: Context, output: Image, reference: Reference = None, level: _Level = "default"
) -> None:
    """The tree with its clades."""
    save_figure(output, open_lake(context).plot_tree(reference=reference, level=level))


@plot.command("composition")
def plot_composition(
    context: Context,
    output: Image,
    reference: Reference = None,
    level: _Level = "default",
    cohort: Cohort = None,
) -> None:
    """Each sample's clades, stacked."""
    draw = open_lake(context).plot_composition
    save_figure(output, draw(reference=reference, level=level, cohort=cohort))


@plot.command("clade")
def plot_clade(
    context: Context,
    clade: Annotated[str, Argument(metavar="CLADE", help="Its name or label.")],
    sample_id: Annotated[str, Argument(metavar="SAMPLE")],
    output: Image,
    reference: Reference = None,
    cohort: Annotated[str | None, Option(metavar="NAME", help="The sample's cohort.")] = None,
) -> None:
    """One sample's reads at a clade's markers, and the posterior."""
    draw = open_lake(context).plot_clade
    save_figure(output, draw(clade, sample_id, reference=reference, cohort=cohort))


@export.command("frequencies")
def export_frequencies(
    context: Context,
    output: Annotated[Path, Option("-o", "--output", metavar="FOLDER")],
    reference: Reference = None,
    cohort: Cohort = None,
    level: Annotated[str | None, Option(metavar="NAME", help="Default: every clade.")] = None,
) -> None:
    """Clade calls as PHLAME's CSV, in FOLDER/COHORT/SAMPLE_frequencies.csv."""
    write = open_lake(context).export_frequencies
    files = write(output, reference=reference, cohort=cohort, level=level)
    logger.info("Wrote %d file(s) in %s.", len(files), output)
