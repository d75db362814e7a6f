"""The verbs for taxonomic profiles and community types."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from lake.errors import InputError
from lake.jobs.cli.add import add
from lake.jobs.cli.options import Replace, open_lake
from lake.jobs.cli.outputs import Cohort, Image, export, plot
from lake.jobs.outputs.files import save_figure

_Centroids = Annotated[str | None, Option(metavar="NAME", help="Needed if the lake has several.")]
_Source = Annotated[str | None, Option(metavar="NAME", help="Only profiles from this source.")]
_Table = Annotated[Path, Option("-o", "--output", metavar="FILE")]


@add.command("profiles")
def add_profiles(
    context: Context,
    files: Annotated[list[str], Argument(metavar="FILE", help="Tables, and any taxonomy.")],
    cohort: Annotated[str, Option(metavar="NAME", help="The study that the samples belong to.")],
    source: Annotated[
        str | None, Option(metavar="NAME", help="Such as 16S. Default: after the format.")
    ] = None,
    samples_in: Annotated[
        str | None, Option(metavar="rows|columns", help="If a table leaves it in doubt.")
    ] = None,
    nested: Annotated[
        bool | None, Option(help="Whether a taxon's value includes those of the taxa within it.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that is no abundance. Repeat it.")
    ] = None,
    rename: Annotated[
        bool, Option(help="--no-rename takes names as they are, and sets nothing aside.")
    ] = True,
    replace: Replace = False,
) -> None:
    """Add taxonomic profiles.

    They may be tables of counts or shares, or from QIIME 2, DADA2, BIOM, Kraken 2, Bracken or
    MetaPhlAn.
    """
    open_lake(context).add_profiles(
        cohort,
        files,
        source=source,
        samples_in=samples_in,
        nested=nested,
        ignore=ignore or (),
        rename=rename,
        replace=replace,
    )


@add.command("centroids")
def add_centroids(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME")],
    file: Annotated[
        str | None, Argument(metavar="FILE", help="Without it, `valencia` is downloaded.")
    ] = None,
    replace: Replace = False,
) -> None:
    """Add the centroids of a set of community types."""
    open_lake(context).add_centroids(name, file, replace=replace)


@add.command("synonyms")
def add_synonyms(
    context: Context,
    file: Annotated[str, Argument(metavar="FILE", help="A name, and what to count it as.")],
) -> None:
    """Say what taxa are to be counted as. The view `synonyms` has the present ones."""
    open_lake(context).add_synonyms(file)


def train(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME", help="Of the new centroids.")],
    cohort: Cohort = None,
    source: _Source = None,
    clusters: Annotated[
        int | None, Option(metavar="N", help="Default: the best from 2 to 20.")
    ] = None,
    split: Annotated[
        list[str] | None, Option(metavar="TYPE[=N]", help="Divide a type further. Repeat it.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="FILE", help="Each sample's type, in place of clustering.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column of FILE, or of the metadata, with it."),
    ] = None,
    replace: Replace = False,
) -> None:
    """Make centroids from a cohort's profiles."""
    from lake.jobs.cli.display import table

    parts = [given.partition("=") for given in split or ()]
    if not all(count.isdecimal() for _, equals, count in parts if equals):
        raise InputError("--split takes a type, or a type and a number, as in 3=2")
    types = open_lake(context).train(
        name,
        cohort=cohort,
        source=source,
        clusters=clusters,
        split={parent: int(count) if count else None for parent, _, count in parts},
        labels=labels,
        by=by,
        replace=replace,
    )
    print(table(types))


@plot.command("scores")
def plot_scores(
    context: Context,
    output: Image,
    centroids: _Centroids = None,
    cohort: Cohort = None,
    source: _Source = None,
) -> None:
    """How like its centroid each community type's samples are."""
    draw = open_lake(context).plot_scores
    save_figure(output, draw(centroids=centroids, cohort=cohort, source=source))


@plot.command("types")
def plot_types(
    context: Context,
    output: Image,
    centroids: _Centroids = None,
    cohort: Cohort = None,
    source: _Source = None,
) -> None:
    """The mean composition of each community type."""
    draw = open_lake(context).plot_types
    save_figure(output, draw(centroids=centroids, cohort=cohort, source=source))


@export.command("types")
def export_types(
    context: Context,
    output: _Table,
    centroids: _Centroids = None,
    cohort: Cohort = None,
    source: _Source = None,
) -> None:
    """A cohort's community types, as the CSV that Valencia.py writes."""
    open_lake(context).export_types(output, centroids=centroids, cohort=cohort, source=source)


@export.command("centroids")
def export_centroids(context: Context, output: _Table, centroids: _Centroids = None) -> None:
    """A set of centroids, as the CSV that `add centroids` reads."""
    open_lake(context).export_centroids(output, centroids=centroids)
