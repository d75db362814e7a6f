"""The verbs for samples' metadata, models of them, and other programs' access."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from lake.jobs.cli.add import add
from lake.jobs.cli.options import Replace, open_lake
from lake.jobs.cli.outputs import export

logger = logging.getLogger(__name__)


@add.command("metadata")
def add_metadata(
    context: Context,
    sheet: Annotated[str, Argument(metavar="SHEET")],
    cohort: Annotated[str, Option(metavar="NAME", help="The study that the samples belong to.")],
    identifier: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="The one that names the samples.")
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="COLUMN", help="The one that names their hosts.")
    ] = None,
) -> None:
    """Add a sheet of metadata, or add it again to correct it."""
    open_lake(context).add_metadata(cohort, sheet, id=identifier, subject=subject)


@add.command("model")
def add_model(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME")],
    method: Annotated[str, Argument(metavar="METHOD")],
    term: Annotated[list[str], Option(metavar="SQL", help="A column of `samples`. Repeat it.")],
    outcome: Annotated[str | None, Option(metavar="SQL", help='Such as "ph > 4.5".')] = None,
    kind: Annotated[
        str | None, Option(metavar="clade|taxon|cst|sub_cst", help="Or each such feature.")
    ] = None,
    where: Annotated[str | None, Option(metavar="SQL", help="A condition on `samples`.")] = None,
    replace: Replace = False,
) -> None:
    """Add a model for each refresh to fit.

    METHOD is linear, logistic, mixed (logistic, with an intercept for each subject), or permanova.
    """
    open_lake(context).add_model(
        name, method, term, outcome=outcome, kind=kind, where=where, replace=replace
    )


@export.command("duckdb")
def export_duckdb(
    context: Context,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE")],
    views: Annotated[
        list[str] | None, Argument(metavar="VIEW", help="Default: the results.")
    ] = None,
) -> None:
    """Views as the tables of a file that DuckDB opens by itself."""
    logger.info("Wrote %d table(s).", len(open_lake(context).export_duckdb(output, views or ())))
