"""The `verify` and `compact` verbs."""

import logging
from typing import Annotated

import typer
from typer import Context, Option

from lake.jobs.cli.options import open_lake

logger = logging.getLogger(__name__)


def verify(
    context: Context,
    quick: Annotated[
        bool, Option("--quick", help="Of pileups and other bulk files, check only the size.")
    ] = False,
) -> None:
    """Check that the tables and their files agree. Each fault is printed on a line."""
    verdict = open_lake(context).verify(quick=quick)
    for fault in verdict.faults:
        print(fault)
    found = f"{len(verdict.faults):,} fault(s)" if verdict.faults else "the lake is sound"
    logger.info("Checked %s files: %s.", f"{verdict.files:,}", found)
    if verdict.faults:
        raise typer.Exit(1)


def compact(
    context: Context,
    keep_days: Annotated[
        float, Option(metavar="N", help="How far back `sql --as-of` is still to reach.")
    ] = 30,
) -> None:
    """Merge small files, and delete unused ones. It can run beside a refresh."""
    from rich.filesize import decimal

    saved, files, size = open_lake(context).compact(keep_days=keep_days)
    logger.info(
        "Merging saved %s files. Deleted %s unused files, of %s.",
        *(f"{saved:,}", f"{files:,}", decimal(size)),
    )
