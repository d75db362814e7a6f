"""The verbs that look after a lake."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from lake.errors import InputError
from lake.jobs.api.handle import Handle

if TYPE_CHECKING:
    from lake.jobs.verification import Verdict


class Compaction(NamedTuple):
    files_saved: int
    """How many files fewer the tables have."""
    files_deleted: int
    bytes_deleted: int


class Upkeep(Handle):
    def verify(self, *, quick: bool = False) -> Verdict:
        """Check that files and tables agree. `quick` checks only the size of a pileup's file."""
        from lake.jobs.stages import STAGES
        from lake.jobs.verification import verify

        return verify(self._snapshot(), STAGES, quick)

    def compact(self, *, keep_days: float = 30) -> Compaction:
        """Merge small files, and delete those that the lake has not needed for `keep_days`."""
        from lake.store.merging import merge_small_files
        from lake.store.sweeping import sweep

        if not keep_days >= 0:
            raise InputError(f"--keep-days must be 0 or more, not {keep_days}")
        store = self._snapshot().store
        try:
            saved = merge_small_files(store)
        finally:  # A disk may have no room for merging, and be in need of this all the more.
            deleted = sweep(store, keep_days * 24 * 3600)
        return Compaction(saved, *deleted)
