"""What a Dask worker does with a batch of units."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from lake.errors import LakeError, one_line
from lake.jobs.engine.stage import Stage, Task
from lake.store.files import DataFile, write_file

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """A unit's small tables and the files of its bulk tables, or its error."""

    rows: dict[str, pa.Table] = field(default_factory=dict)
    files: dict[str, DataFile] = field(default_factory=dict)
    notes: Sequence[str] = ()
    error: str | None = None


def run_batch(stage: Stage, tasks: Sequence[Task], debug: bool = False) -> list[Outcome]:
    outcomes = []
    for task in tasks:
        try:
            outcomes.append(_run(stage, task))
        except Exception as error:  # Whatever one unit raises, the others go on.
            if debug and not isinstance(error, LakeError):
                logger.exception("%s %s", stage.name, task.unit.key)
            outcomes.append(Outcome(error=one_line(error)))
    return outcomes


def _run(stage: Stage, task: Task) -> Outcome:
    output = stage.run(task)
    rows, files = {}, {}
    for table in stage.tables:
        chunks = (table.conform(chunk, task.unit.key) for chunk in output.get(table.name, ()))
        if not table.bulk:
            rows[table.name] = pa.concat_tables([table.schema.empty_table(), *chunks])
            table.check_key(rows[table.name])
        elif file := write_file(task.location, table, chunks):
            files[table.name] = file
    return Outcome(rows, files, task.notes)
