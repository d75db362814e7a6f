"""A study's sheet of samples and their metadata."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from lake.errors import InputError, first_few
from lake.formats.archive_runs import field_of, merge_attributes
from lake.formats.cell_types import is_missing
from lake.formats.sample_sheets import ROLES, RUN_HEADINGS, SUBJECT_HEADINGS, Sample
from lake.formats.sheets import Row, headings_of, parse_sheet, plain_heading, sheet_text, told_apart

_IDENTIFIERS = (
    *ROLES["sample_id"],
    "samplenumber",
    "seqid",
    "sampleaccession",
    "biosample",
    "runaccession",
    "run",
    *SUBJECT_HEADINGS,
)


def read_metadata(
    uri: str, identifier: str | None, subject: str | None, known: Collection[str], measured: bool
) -> list[Sample]:
    """Of several columns that could name the samples, the one with most `known` names does.

    `measured` says that the cohort has reads or profiles, to which each row must belong.
    """
    names = _IDENTIFIERS if identifier is None else (plain_heading(identifier),)
    find_header = partial(headings_of, roles={"sample_id": names}, required=[["sample_id"]])
    if not (headings := find_header(text := sheet_text(uri, find_header))):
        first = next((line.strip() for line in text.splitlines() if line.strip()), "")
        wanted = "such as sample_id; name it with --id" if identifier is None else repr(identifier)
        raise InputError(f"{uri}: has no column {wanted}. It starts {first[:100]!r}")
    readings = (
        parse_sheet(uri, text, {"sample_id": [n]}, [["sample_id"]]) for n in names if n in headings
    )
    rows = max(readings, key=lambda its: sum(row.fields["sample_id"] in known for row in its))
    if subject is not None and plain_heading(subject) not in headings:
        raise InputError(
            f"{uri}: has no column {subject!r}, only {first_few(list(rows[0].others), 20)}"
        )

    samples = [_sample(uri, row, subject) for row in rows]
    by_name = defaultdict(list)
    for sample in samples:
        by_name[sample.sample_id].append(sample)
    try:
        return [_merged(its) for its in by_name.values()]
    except InputError:
        if measured:
            raise
    # The names do not tell samples apart, and nothing else has to match them.
    distinct = told_apart(uri, "row", [sample.sample_id for sample in samples])
    return [
        replace(its, sample_id=name, metadata=its.metadata | {"subject": its.sample_id})
        if len(by_name[its.sample_id]) > 1 and not its.subject
        else replace(its, sample_id=name)
        for its, name in zip(samples, distinct, strict=True)
    ]


def _sample(uri: str, row: Row, subject: str | None) -> Sample:
    if is_missing(name := row.fields["sample_id"]):
        raise InputError(f"{uri}: line {row.line} has no sample")
    cells = dict(row.others)
    if subject is not None:
        by_heading = {plain_heading(heading): cell for heading, cell in cells.items()}
        if "subject" in cells and plain_heading(subject) != "subject":
            cells["sheet_subject"] = cells["subject"]
        cells["subject"] = by_heading.get(plain_heading(subject), name)
    return Sample(name, f"{uri}: line {row.line}", metadata=cells)


def _merged(rows: Sequence[Sample]) -> Sample:
    """Rows with one name must be the same, or be labelled as runs of one subject's sample."""
    first, cells = rows[0], [row.metadata for row in rows]
    are_runs = len(rows) > 1 and len({field_of(its, RUN_HEADINGS) for its in cells}) == len(rows)
    if are_runs and len({row.subject for row in rows} - {None}) <= 1:
        return replace(first, metadata=merge_attributes(cells))
    for row in rows[1:]:
        for heading, cell in row.metadata.items():
            if first.metadata.get(heading) != cell:
                raise InputError(
                    f"{first.origin} and {row.origin.rpartition(': ')[2]} differ in the "
                    f"{heading!r} of sample {first.sample_id!r}. If another column names the "
                    "samples, give it as --id"
                )
    return first
