"""The verbs and their options. Nothing heavy is imported until a verb runs."""

import logging
import signal
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

import lake
import lake.jobs.cli.associations
import lake.jobs.cli.pangenomes
from lake.jobs.cli.add import add
from lake.jobs.cli.communities import train
from lake.jobs.cli.domains import domains
from lake.jobs.cli.options import Reference, open_lake
from lake.jobs.cli.outputs import export, plot, report
from lake.jobs.cli.upkeep import compact, verify

logger = logging.getLogger(__name__)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(add, name="add")
app.add_typer(plot, name="plot")
app.add_typer(export, name="export")
app.add_typer(domains, name="domains")


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    TSV = "tsv"
    JSON = "json"
    PARQUET = "parquet"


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
    recheck: Annotated[
        bool, Option("--recheck", help="Look for changes in remote read files too.")
    ] = False,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Try permanent failures again.")
    ] = False,
    wait: Annotated[
        float, Option(metavar="SECONDS", help="How long a cluster may be without workers.")
    ] = 600,
) -> None:
    """Read the cohorts' sources again, and compute whatever is missing or stale."""
    from lake.jobs.cli import display

    opened = open_lake(context)
    if dry_run:
        print(
            display.plan(opened.refresh(dry_run=True, recheck=recheck, retry_failed=retry_failed))
        )
        return
    # This is how systemd, Slurm and Kubernetes press Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = opened.refresh(
            workers=workers,
            scheduler=scheduler,
            recheck=recheck,
            retry_failed=retry_failed,
            wait=wait,
        )
    except KeyboardInterrupt:
        logger.info("Interrupted. The next refresh carries on from the finished units.")
        raise
    logger.info("%s", display.refresh_summary(result))
    if result.failed:
        raise typer.Exit(1)


@app.command()
def sql(
    context: Context,
    query: Annotated[
        str | None, Argument(metavar="QUERY", help="DuckDB SQL. Without it, a prompt opens.")
    ] = None,
    file_format: Annotated[
        Format | None,
        Option("--format", case_sensitive=False, help="Default: by FILE's ending, or a table."),
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Default: standard output.")
    ] = None,
    as_of: Annotated[
        str | None, Option(metavar="RUN | TIME", help="The lake after an earlier refresh.")
    ] = None,
    listing: Annotated[bool, Option("--list", help="Show the views and macros.")] = False,
) -> None:
    """Query the lake."""
    from lake.jobs.cli import display, prompt, results
    from lake.store.connection import catalogue

    if listing:
        print(display.table(catalogue()))
    elif query is not None:
        opened = open_lake(context)
        if results.write_result(opened.sql(query, as_of=as_of), file_format, output):
            newest = "select arg_max(operation, snapshot) like 'add %' from snapshots"
            if opened.sql(newest, as_of=as_of).fetchall() == [(True,)]:
                logger.info("No rows. What was added last has no results until `refresh`.")
    elif output:
        raise lake.InputError("give the query whose result goes to --output")
    else:
        prompt.run_prompt(open_lake(context).session(as_of=as_of), file_format)


@app.command()
def status(context: Context) -> None:
    """Show what the lake holds, what is pending and what failed."""
    from lake.jobs.cli import display

    print(display.status(open_lake(context).status()))


app.command()(report)
app.command()(train)
app.command()(verify)
app.command()(compact)


@app.command()
def remove(
    context: Context,
    kind: Annotated[str, Argument(metavar="KIND")],
    names: Annotated[list[str], Argument(metavar="NAME")],
    reference: Reference = None,
    cohort: Annotated[
        str | None, Option(metavar="NAME", help="Whose samples, runs, sources or profiles.")
    ] = None,
) -> None:
    """Take out what was added.

    KIND is sample, cohort, reference, pangenome, comparison, genome, library or model, with all
    that was derived from it; source, whose samples stay; or run, isolate, level, label, centroids,
    synonym, or profiles (named by their source).
    """
    open_lake(context).remove(kind, names, reference=reference, cohort=cohort)


@app.command()
def config(
    context: Context,
    name: Annotated[str | None, Argument(metavar="NAME")] = None,
    value: Annotated[str | None, Argument(metavar="VALUE")] = None,
    reference: Annotated[
        str | None, Option(metavar="NAME", help="For this reference, and not the whole lake.")
    ] = None,
    reset: Annotated[bool, Option("--reset", help="Take back a change.")] = False,
) -> None:
    """Show or change settings. The next refresh redoes what depends on a change."""
    from lake.jobs.cli import display

    settings = open_lake(context).config(name, value, reference=reference, reset=reset)
    print(
        display.table(
            [{key: str("" if v is None else v) for key, v in s.items()} for s in settings]
        )
    )


@app.command()
def demo(context: Context) -> None:
    """Run the whole pipeline on simulated data.

    It needs no network and no files. The lake is ./strainlake-demo unless one is named.
    """
    from lake.jobs.demo.tour import run_demo

    run_demo(lake.open(context.obj or "strainlake-demo"))
