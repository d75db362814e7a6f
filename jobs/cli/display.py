"""Results as plain text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

if TYPE_CHECKING:
    from lake.jobs.engine.runner import RefreshResult
    from lake.jobs.status import StageStatus, Status

_MOST_LISTED = 20
_WIDEST_PADDING = 120
_SPELT_OUT = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def table(records: Sequence[Mapping[str, Any]]) -> str:
    """Align records under their keys, with numbers to the right.

    >>> print(table([{"cohort": "gut", "samples": 1200}, {"cohort": "skin", "samples": 3}]))
    cohort  samples
    gut       1,200
    skin          3
    """
    names = list(records[0])
    numeric = [
        any(type(r[name]) is not bool and isinstance(r[name], int | float) for r in records)
        for name in names
    ]
    return aligned([names, *([_cell(r[name]) for name in names] for r in records)], numeric)


def aligned(rows: Sequence[Sequence[str]], to_the_right: Sequence[bool]) -> str:
    """Control characters are spelt out, so that a cell cannot break a line or drive a terminal."""
    columns = []
    for column, right in zip(zip(*rows, strict=True), to_the_right, strict=True):
        cells = [cell.translate(_SPELT_OUT) for cell in column]
        width = min(max(map(len, cells)), _WIDEST_PADDING)
        columns.append([cell.rjust(width) if right else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < value < 0.001 else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def plan(stages: Sequence[StageStatus]) -> str:
    counts = table(
        [
            {
                "stage": stage.stage,
                "up to date": stage.current,
                "to do": stage.pending,
                "of which stale": stage.stale,
                "failed last time": stage.failed,
                "failed for good": stage.held,
            }
            for stage in [s for s in stages if s.current or s.pending or s.held] or stages
        ]
    )
    if not any(stage.pending for stage in stages):
        held = any(stage.held for stage in stages)
        return f"{counts}\n\nNothing to do{' without --retry-failed' * held}."
    fetched = decimal(sum(stage.read_bytes for stage in stages))
    return f"{counts}\n\nA refresh would fetch {fetched} of reads."


def refresh_summary(result: RefreshResult) -> str:
    done = ", ".join(f"{count:,} {stage}" for stage, count in result.done.items())
    if result.failed:
        failed = f"{len(result.failed):,} failed; the view `failures` lists them."
        if result.held:
            failed += f" {len(result.held):,} had failed for good, and wait for --retry-failed."
        return f"Done: {done}. {failed}" if done else failed
    return f"Done: {done}." if done else "Nothing to do."


def status(lake: Status) -> str:
    parts = [
        table(lake.references) if lake.references else "No references yet.",
        table(lake.cohorts) if lake.cohorts else "No samples yet.",
        *(
            table(records)
            for records in (lake.profiles, lake.centroids, lake.pangenomes, lake.libraries)
            if records
        ),
        plan(lake.stages),
    ]
    for title, view, records in (
        ("Isolates left out", "isolate_quality", lake.left_out),
        ("Doubts about community types", "type_warnings", lake.type_warnings),
        ("Failures", "failures", lake.failures),
    ):
        if records:
            more = len(records) - _MOST_LISTED
            rest = f"\n... and {more:,} more in the view `{view}`" if more > 0 else ""
            parts.append(f"{title}:\n{table(records[:_MOST_LISTED])}{rest}")
    return "\n\n".join(parts)
