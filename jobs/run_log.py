"""The `runs` table: one row for each refresh, and the lake as one of them left it."""

from __future__ import annotations

import json
import re
import time
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from lake.errors import InputError
from lake.store.commits import Change, commit
from lake.store.schemas import RUNS
from lake.store.snapshots import Snapshot, Store

if TYPE_CHECKING:
    from lake.jobs.engine.runner import RefreshResult


class RunLog:
    """The row is written at the start, so a refresh that was killed stays `unfinished`."""

    def __init__(self, store: Store, version: str, settings: dict[str, Any]) -> None:
        self._store, self._clock = store, time.process_time()
        self._row: dict[str, Any] = {
            "started_at": datetime.now(UTC),
            "status": "unfinished",
            "version": version,
            "settings": json.dumps(settings),
        }

        def build(snapshot: Snapshot) -> list[Change]:
            self._row["run"] = max(snapshot.read(RUNS)["run"].to_pylist(), default=0) + 1
            return [Change(RUNS, rows=RUNS.from_records([self._row]))]

        commit(store, "refresh start", build)
        self.run: int = self._row["run"]

    def finish(self, status: str, result: RefreshResult, error: str | None = None) -> None:
        row = self._row | {
            "finished_at": datetime.now(UTC),
            "status": status,
            "new_samples": result.new_samples,
            "units_done": result.done.total(),
            "units_failed": len(result.failed),
            "done_by_stage": dict(result.done),
            "cpu_seconds": result.worker_seconds + time.process_time() - self._clock,
            "error": error,
        }
        key: dict[str, Any] = {"run": self.run}

        def build(snapshot: Snapshot) -> list[Change]:
            return [
                Change(RUNS, [key], RUNS.from_records([row | {"snapshot": snapshot.number + 1}]))
            ]

        commit(self._store, "refresh end", build)


def snapshot_after(newest: Snapshot, given: int | str | date) -> Snapshot:
    """The lake after a run, given by its number, or as the last to finish by a time."""
    runs, text = newest.records(RUNS), str(given).strip()
    if re.fullmatch(r"\d{1,7}", text):
        if not (found := [run for run in runs if run["run"] == int(text)]):
            raise InputError(f"there is no run {text}; the view `runs` has {len(runs)}")
        if found[0]["snapshot"] is None:
            raise InputError(f"run {text} is still going, or was killed, so it left no one state")
    else:
        limit = _moment(text)
        if not (found := [run for run in runs if run["snapshot"] and run["finished_at"] <= limit]):
            raise InputError(f"no refresh had finished by {limit:%Y-%m-%d %H:%M:%S %Z}")
    run = max(found, key=lambda run: run["snapshot"])
    if not (snapshot := newest.store.snapshot_at(run["snapshot"])):
        raise InputError(
            f"`compact` has cleared the lake as run {run['run']} left it; --keep-days keeps more"
        )
    return snapshot


def _moment(text: str) -> datetime:
    """A day alone means its end. A time without a zone is local, as `runs` shows it."""
    try:
        if re.fullmatch(r"[\d-]+", text):
            return datetime.combine(date.fromisoformat(text), datetime.max.time()).astimezone()
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"--as-of takes a run's number, or a time such as 2025-01-31 18:00, not {text!r}"
        ) from error
