"""The verbs and their options. Nothing heavy is imported until a verb runs."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Context, Option

import lake

if TYPE_CHECKING:
    from lake.jobs.api import Lake

logger = logging.getLogger(__name__)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
add = typer.Typer(no_args_is_help=True, help="Record an input. The first one creates the lake.")
app.add_typer(add, name="add")


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    TSV = "tsv"
    JSON = "json"
    PARQUET = "parquet"


def _open(context: Context) -> "Lake":
    if not context.obj:
        raise lake.InputError("name a lake with --lake URI before the verb, or STRAINLAKE_URI")
    return lake.open(context.obj)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"strainlake {version('strainlake')}")
        raise typer.Exit


@app.callback()
def _options(
    context: Context,
    uri: Annotated[
        str | None,
        Option("--lake", envvar="STRAINLAKE_URI", metavar="URI", help="A folder or s3:// prefix."),
    ] = None,
    debug: Annotated[bool, Option("--debug", help="Show tracebacks and Dask's warnings.")] = False,
    _version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A data lake for microbes below the species level: add inputs, refresh, query.

    Exit status: 0 when all was done, 1 when some of it failed, 2 for refused input.
    """
    context.obj = uri
    if debug:
        logging.getLogger("lake").setLevel(logging.DEBUG)


@add.command("reference")
def add_reference(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME")],
    assemblies: Annotated[
        list[str] | None, Argument(metavar="[ASSEMBLY]...", help="Isolates' FASTA files.")
    ] = None,
    fasta: Annotated[
        str | None, Option(metavar="REF", help="The reference genome. Needed the first time.")
    ] = None,
    isolates: Annotated[
        str | None, Option(metavar="SHEET", help="A table with columns genome and assembly.")
    ] = None,
    tree: Annotated[
        str | None, Option(metavar="FILE", help="A Newick or NEXUS tree, in place of building one.")
    ] = None,
    build_tree: Annotated[
        bool, Option("--build-tree", help="Drop a tree that was given earlier.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Let an assembly take the name of an earlier one.")
    ] = False,
) -> None:
    """Add a reference genome and the isolates that define its clades.

    Run it again with the same NAME to add more isolates.
    """
    _open(context).add_reference(
        name,
        fasta,
        assemblies or (),
        isolates=isolates,
        tree=tree,
        build_tree=build_tree,
        replace=replace,
    )


@add.command("samples")
def add_samples(
    context: Context,
    files: Annotated[
        list[str], Argument(metavar="SHEET | FILE...", help="Sheets, or FASTQ, BAM, CRAM or SAM.")
    ],
    cohort: Annotated[str, Option(metavar="NAME", help="The study that the samples belong to.")],
    replace: Annotated[
        bool, Option("--replace", help="Let other reads take the name of an earlier sample.")
    ] = False,
) -> None:
    """Add samples from a sheet or from read files.

    A sheet has sample_id, and fastq_1 with or without fastq_2, or bam. Its other columns are
    metadata.
    """
    _open(context).add_samples(cohort, files, replace=replace)


@app.command()
def refresh(
    context: Context,
    workers: Annotated[
        int | None, Option(metavar="N", help="Local worker processes. Default: one a core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use a running Dask cluster.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what there is to do.")] = False,
) -> None:
    """Compute whatever is missing or stale."""
    from lake.jobs.cli import display

    if dry_run:
        print(display.plan(_open(context).refresh(dry_run=True)))
        return
    try:
        result = _open(context).refresh(workers=workers, scheduler=scheduler)
    except KeyboardInterrupt:
        logger.info("Interrupted. The next refresh carries on from the finished units.")
        raise
    logger.info("%s", display.refresh_summary(result))
    if result.failed:
        raise typer.Exit(1)


@app.command()
def sql(
    context: Context,
    query: Annotated[str, Argument(metavar="QUERY", help="DuckDB SQL. Try SHOW TABLES.")],
    file_format: Annotated[
        Format | None,
        Option("--format", case_sensitive=False, help="Default: by FILE's ending, or a table."),
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Default: standard output.")
    ] = None,
) -> None:
    """Query the lake."""
    from lake.jobs.cli.export import export

    export(_open(context).sql(query), file_format, output)


@app.command()
def status(context: Context) -> None:
    """Show what the lake holds, what is pending and what failed."""
    from lake.jobs.cli import display

    print(display.status(_open(context).status()))


@app.command()
def demo(context: Context) -> None:
    """Run the whole pipeline on simulated data.

    It needs no network and no files. The lake is ./strainlake-demo unless one is named.
    """
    from lake.jobs.demo.tour import run_demo

    run_demo(lake.open(context.obj or "strainlake-demo"))
