"""The Python interface. The command line is a thin layer over it.

Each verb imports its own machinery, so that a query does not wait for Dask or Numba to load.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, overload

from lake.store.location import Location
from lake.store.snapshots import Snapshot, Store

if TYPE_CHECKING:
    import duckdb

    from lake.jobs.engine.runner import RefreshResult
    from lake.jobs.status import StageStatus, Status

File = str | os.PathLike[str]


class Lake:
    """A lake in a folder or under an ``s3://`` prefix. Every call sees its newest snapshot.

    Refused input raises `lake.InputError` and changes nothing.
    """

    def __init__(self, uri: File) -> None:
        self._store = Store(Location.parse(uri))
        self._store.location.exists()  # Refuses a newer format.

    def __repr__(self) -> str:
        return f"Lake({self.uri!r})"

    @property
    def uri(self) -> str:
        return self._store.location.uri

    def exists(self) -> bool:
        return self._store.location.exists()

    def add_reference(
        self,
        name: str,
        fasta: File | None = None,
        assemblies: File | Iterable[File] = (),
        *,
        isolates: File | None = None,
        tree: File | None = None,
        build_tree: bool = False,
        replace: bool = False,
    ) -> None:
        """Add a reference, or add isolates or a tree to one that the lake has.

        `isolates` is a sheet with the columns genome and assembly. `tree` is used in place of
        building one, until `build_tree` drops it. `replace` lets an assembly take the name of
        another.
        """
        from lake.formats.sources import absolute
        from lake.jobs.inputs.references import add_reference

        add_reference(
            self._store,
            name,
            fasta=None if fasta is None else absolute(fasta),
            assemblies=_uris(assemblies),
            sheet=None if isolates is None else absolute(isolates),
            tree=None if tree is None else absolute(tree),
            build_tree=build_tree,
            replace_isolates=replace,
        )

    def add_samples(
        self, cohort: str, files: File | Iterable[File], *, replace: bool = False
    ) -> None:
        """Add samples from sheets or read files. `replace` lets other reads take a known name."""
        from lake.jobs.inputs.samples import add_samples

        add_samples(self._store, cohort, _uris(files), replace=replace)

    @overload
    def refresh(
        self,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        dry_run: Literal[False] = False,
        progress: bool = True,
    ) -> RefreshResult: ...

    @overload
    def refresh(self, *, dry_run: Literal[True]) -> list[StageStatus]: ...

    def refresh(
        self,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        dry_run: bool = False,
        progress: bool = True,
    ) -> RefreshResult | list[StageStatus]:
        """Compute whatever is missing or stale, on a local cluster or at a Dask `scheduler`.

        A unit's error is not raised: it is in the result's `failed`, and in the view `failures`.
        A dry run returns each stage's pending work instead.
        """
        from lake.jobs.engine.cluster import Cluster
        from lake.jobs.engine.runner import refresh
        from lake.jobs.stages import STAGES
        from lake.jobs.status import stage_statuses

        snapshot = self._snapshot()
        if dry_run:
            return stage_statuses(snapshot, STAGES)
        with Cluster(self._store.location, workers, scheduler) as cluster:
            return refresh(self._store, STAGES, cluster, progress)

    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        """Return a lazy DuckDB relation. It keeps reading the snapshot of this moment."""
        from lake.store import connection

        return connection.query(self._snapshot(), query)

    def status(self) -> Status:
        from lake.jobs.stages import STAGES
        from lake.jobs.status import status

        return status(self._snapshot(), STAGES)

    def _snapshot(self) -> Snapshot:
        self._store.location.require()
        return self._store.snapshot()


def _uris(files: File | Iterable[File]) -> list[str]:
    from lake.formats.sources import absolute

    return [absolute(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
