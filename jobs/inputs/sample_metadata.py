"""`add metadata`: a sheet that describes a cohort's samples, or its subjects."""

from __future__ import annotations

import difflib
import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow.compute as pc

from lake.errors import InputError, first_few
from lake.formats.cell_types import type_column
from lake.formats.metadata_sheets import read_metadata
from lake.formats.sample_sheets import Sample
from lake.jobs.inputs.metadata import Metadata
from lake.jobs.inputs.names import check_name
from lake.store.commits import Change, commit, update
from lake.store.community_schemas import PROFILES
from lake.store.connection import query
from lake.store.schemas import METADATA, READ_FILES, SAMPLES
from lake.store.snapshots import Derived, Snapshot, Store
from lake.store.source_schemas import REMOVED_SAMPLES

logger = logging.getLogger(__name__)

Subjects = Mapping[str, str | None]
"""By sample."""

_CLASHES = """
    SELECT name FROM metadata WHERE type IS NOT NULL GROUP BY name
    HAVING count(DISTINCT replace(type, 'BIGINT', 'DOUBLE')) > 1 ORDER BY name
"""


def add_metadata(
    store: Store, cohort: str, uri: str, identifier: str | None, subject: str | None
) -> None:
    check_name("cohort", cohort)
    known = _subjects(before := store.snapshot(), cohort)
    given = read_metadata(uri, identifier, subject, known, _is_measured(before, cohort))
    if not known:
        _check_new_cohort(before, cohort, given)
    given = _for_each_sample(given, known)
    prepare = Derived(lambda snapshot: _Update(snapshot, cohort, given, subject is not None))
    done = prepare(before)  # Any refusal comes before any writing.
    store.location.create()
    after = commit(store, "add metadata", lambda snapshot: prepare(snapshot).changes)
    done.report(known, _subjects(after, cohort))
    clashes = [name for (name,) in query(after, _CLASHES).fetchall() if name in given[0].metadata]
    if clashes:
        logger.warning(
            "Sheets give %s different types, so `samples` has text there.", first_few(clashes)
        )


def _check_new_cohort(snapshot: Snapshot, cohort: str, given: Sequence[Sample]) -> None:
    """Its name may be a slip. But two studies can also name their samples alike."""
    samples = snapshot.read(SAMPLES)
    for other in samples["cohort"].unique().to_pylist():
        if other.lower() == cohort.lower():
            raise InputError(f"the lake has no cohort {cohort!r}; is it {other!r}?")
    named = samples.filter(pc.field("sample_id").isin([row.sample_id for row in given]))
    for other, count in Counter(named["cohort"].to_pylist()).most_common(1):
        if 2 * count > len(given):
            logger.warning(
                "Cohort %r is new, and %d of its samples have the names of samples in %r. If they "
                "are those, `remove cohort` it and add the sheet there.",
                *(cohort, count, other),
            )


def _subjects(snapshot: Snapshot, cohort: str) -> Subjects:
    return {its["sample_id"]: its["subject"] for its in snapshot.records(SAMPLES, cohort=cohort)}


def _is_measured(snapshot: Snapshot, cohort: str) -> bool:
    return any(len(snapshot.read(table, cohort=cohort)) for table in (READ_FILES, PROFILES))


def _for_each_sample(given: list[Sample], known: Subjects) -> list[Sample]:
    """The rows of a sheet that names subjects, and no sample, describe all of their samples."""
    if any(row.sample_id in known for row in given):
        return given
    samples = defaultdict(list)
    for sample_id, subject in known.items():
        samples[subject].append(sample_id)
    return [
        replace(row, sample_id=name)
        for row in given
        for name in samples.get(row.sample_id, [row.sample_id])
    ]


class _Update:
    """A cohort without reads or profiles takes every row as a sample."""

    def __init__(
        self, snapshot: Snapshot, cohort: str, given: Sequence[Sample], subject_is_named: bool
    ) -> None:
        self._snapshot, self._cohort = snapshot, cohort
        known, measured = _subjects(snapshot, cohort), _is_measured(snapshot, cohort)
        self._taken = {s.sample_id: s for s in given if s.sample_id in known or not measured}
        self._unmatched = [its.sample_id for its in given if its.sample_id not in self._taken]
        if not self._taken:
            near = difflib.get_close_matches(self._unmatched[0], list(known)[:5000], 3, 0)
            raise InputError(
                f"{given[0].origin}: no row matches a sample of cohort {cohort!r}. The sheet has "
                f"{first_few(self._unmatched, 3)}, and the cohort {first_few(near)}; "
                "--id names another column"
            )
        self._metadata = Metadata(cohort)
        for name, sample in self._taken.items():
            check_name(f"{sample.origin}: sample", name)
            self._metadata.give(name, sample.metadata)
        self._retype()

        self._heading = next(filter(None, (s.subject_heading for s in self._taken.values())), None)
        subjects = {name: s.subject for name, s in self._taken.items() if s.subject_heading}
        changed = [name for name, its in subjects.items() if known.get(name) not in (None, its)]
        self._ignored = bool(changed) and not subject_is_named and not self._gave(known, changed)
        subjects = dict(known) | ({} if self._ignored else subjects)
        rows = [
            {"cohort": cohort, "sample_id": name, "subject": subjects.get(name)}
            for name in self._taken
        ]
        removed = snapshot.records(REMOVED_SAMPLES, cohort=cohort)
        back = [record for record in removed if record["sample_id"] in self._taken]
        self.changes = [
            *update(SAMPLES, SAMPLES.key, snapshot.records(SAMPLES, cohort=cohort), rows),
            *self._metadata.changes(snapshot),
            *([Change(REMOVED_SAMPLES, back)] if back else []),
        ]

    def report(self, before: Subjects, after: Subjects) -> None:
        subjects = len({(subject, subject or sample) for sample, subject in after.items()})
        logger.info(
            "Described %d sample(s). Cohort %r has %d, of %d subject(s).",
            *(len(self._taken), self._cohort, len(after), subjects),
        )
        if self._ignored:
            logger.warning(
                "The samples keep their subjects, although the column %r names others. "
                "--subject takes those.",
                self._heading,
            )
        elif not any(after.values()):
            logger.info("Each sample counts as its own subject. --subject names their column.")
        if self._unmatched:
            logger.warning(
                "%d row(s) match no sample, and are left out: %s. "
                "Add the sheet again once the cohort has them.",
                *(len(self._unmatched), first_few(self._unmatched, 10)),
            )
        if before and (new := [name for name in self._taken if name not in before]):
            logger.warning(
                "%d row(s) match no sample, and are new samples: %s.", len(new), first_few(new, 10)
            )
        if lacking := sorted(before.keys() - self._taken):
            logger.info("The sheet has no row for %s.", first_few(lacking))
        self._metadata.report()

    def _stored(self, name: str, **values: str) -> dict[str, str]:
        cells = self._snapshot.read(METADATA, cohort=self._cohort, name=name, **values)
        return dict(zip(cells["sample_id"].to_pylist(), cells["text"].to_pylist(), strict=True))

    def _gave(self, known: Subjects, samples: Sequence[str]) -> bool:
        """Whether these samples' subjects came from the sheet's column, which corrects them."""
        if self._heading == "subject":  # Its cells are stored only if another column was named.
            return not self._stored("sheet_subject")
        cells = self._stored(self._heading or "")
        return all(cells.get(sample) == known[sample] for sample in samples)

    def _retype(self) -> None:
        """Mending the one odd cell of a column gives the other samples' cells their type too."""
        for name in next(iter(self._taken.values())).metadata:
            rest = {
                s: c for s, c in self._stored(name, type="VARCHAR").items() if s not in self._taken
            }
            given = [sample.metadata.get(name, "") for sample in self._taken.values()]
            if rest and type_column(name, [*rest.values(), *given]).type != "VARCHAR":
                for sample_id, cell in rest.items():
                    self._metadata.give(sample_id, {name: cell})
