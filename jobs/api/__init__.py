"""The Python interface. The command line is a thin layer over it.

Each verb imports its own machinery, so that a query does not wait for Dask or Numba to load.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from lake.errors import InputError
from lake.jobs.api.associations import Associations
from lake.jobs.api.communities import Communities
from lake.jobs.api.domains import Domains
from lake.jobs.api.handle import File, listed, uri_of, uris_of
from lake.jobs.api.pangenomes import Pangenomes
from lake.jobs.api.upkeep import Upkeep

if TYPE_CHECKING:
    from datetime import date

    import duckdb
    from distributed.deploy.cluster import Cluster as DaskCluster
    from matplotlib.figure import Figure

    from lake.jobs.engine.runner import RefreshResult
    from lake.jobs.status import StageStatus, Status
    from lake.store.connection import Session
    from lake.store.snapshots import Snapshot


class Lake(Associations, Communities, Domains, Pangenomes, Upkeep):
    """A lake in a folder or under an ``s3://`` prefix. Every call sees its newest snapshot.

    Refused input raises `lake.InputError` and changes nothing.
    """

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
        outgroups: File | Iterable[File] = (),
        tree: File | None = None,
        build_tree: bool = False,
        classifier: File | None = None,
        group: str | None = None,
        replace: bool = False,
    ) -> None:
        """Add a reference, or add isolates, a tree or a group to one that the lake has.

        `assemblies` and `outgroups` are FASTA, FASTQ or BAM files, and `isolates` is a sheet of
        them. `tree` is used in place of building one, until `build_tree` drops it. `classifier` is
        a PHLAME database to use in place of isolates. An empty `group` leaves a group. `replace`
        lets an isolate or a database take the place of another.
        """
        from lake.jobs.inputs.references import Request, add_reference

        files = (
            uri_of(fasta),
            uris_of(assemblies),
            uris_of(outgroups),
            uri_of(isolates),
            uri_of(tree),
        )
        request = Request(name, *files, build_tree, uri_of(classifier), group, replace)
        add_reference(self._store, request)

    def add_level(
        self,
        name: str,
        file: File | None = None,
        *,
        clades: Iterable[str] | Mapping[str, str] = (),
        reference: str | None = None,
    ) -> None:
        """Name a set of disjoint clades: from a file of genomes and labels, or as `clades`.

        `clades` lists their names, or maps labels to them. A file also forces its clades in.
        """
        from lake.jobs.inputs.levels import add_labels
        from lake.jobs.inputs.names import check_name

        check_name("level", name)
        if not isinstance(clades, Mapping):
            clades = {clade: clade for clade in listed(clades)}
        add_labels(self._snapshot().store, reference, name, uri_of(file), clades)

    def add_clades(
        self,
        file: File | None = None,
        *,
        clades: Mapping[str, str] | None = None,
        reference: str | None = None,
    ) -> None:
        """Label clades, which may nest, as `add_level` does. A file also forces its clades in."""
        from lake.jobs.given_clades import NAMES
        from lake.jobs.inputs.levels import add_labels

        add_labels(self._snapshot().store, reference, NAMES, uri_of(file), clades or {})

    def remove(
        self,
        kind: str,
        names: str | Iterable[str],
        *,
        reference: str | None = None,
        cohort: str | None = None,
    ) -> None:
        """Take out what was added.

        `kind` is a `sample`, `cohort`, `reference`, `pangenome`, `comparison`, `genome`, `library`
        or `model`, which goes with all that was derived from it; a `source`, whose samples stay; an
        archive's `run`; an `isolate`, a `level` or a clade's `label`, of a `reference`;
        `centroids`; a `synonym`; or a `cohort`'s `profiles`, by their source.
        """
        from lake.jobs.inputs.removal import remove

        remove(self._snapshot().store, kind, listed(names), reference, cohort)

    def config(
        self,
        name: str | None = None,
        value: str | float | None = None,
        *,
        reference: str | None = None,
        reset: bool = False,
    ) -> list[dict[str, Any]]:
        """Set or `reset` a setting, for the lake or one `reference`, and return what is in force.

        Without a `name`, it returns every setting.
        """
        from lake.jobs.inputs.config import change_setting, show_settings

        if reset and (name is None or value is not None):
            raise InputError("--reset takes a setting's name and no value")
        if name is not None and (reset or value is not None):
            change_setting(self._snapshot().store, name, value, reference)
        return show_settings(self._snapshot(), name, reference)

    def add_samples(
        self,
        cohort: str,
        files: File | Iterable[File],
        *,
        replace: bool = False,
        all_runs: bool = False,
        once: bool = False,
    ) -> None:
        """Add samples from sheets, read files or accessions.

        Each refresh reads the sheets and accessions again, unless they are added `once`. `replace`
        lets other reads take a known name. `all_runs` takes amplicon and RNA runs too.
        """
        from lake.jobs.inputs.samples import Request, add_samples, source_of

        given = map(source_of, [files] if isinstance(files, str | os.PathLike) else files)
        add_samples(self._store, Request(cohort, list(given), replace, all_runs, once))

    @overload
    def refresh(
        self,
        *,
        workers: int | None = None,
        scheduler: str | DaskCluster | None = None,
        dry_run: Literal[False] = False,
        recheck: bool = False,
        retry_failed: bool = False,
        wait: float = 600,
        progress: bool = True,
    ) -> RefreshResult: ...

    @overload
    def refresh(
        self, *, dry_run: Literal[True], recheck: bool = False, retry_failed: bool = False
    ) -> list[StageStatus]: ...

    def refresh(
        self,
        *,
        workers: int | None = None,
        scheduler: str | DaskCluster | None = None,
        dry_run: bool = False,
        recheck: bool = False,
        retry_failed: bool = False,
        wait: float = 600,
        progress: bool = True,
    ) -> RefreshResult | list[StageStatus]:
        """Read the cohorts' sources again, and compute whatever is missing or stale.

        The work runs on a local cluster, or at a `scheduler`: an address or a Dask cluster object,
        which may be without workers for `wait` seconds. `recheck` looks at remote read files too.
        `retry_failed` tries permanent failures again.

        A unit's error is not raised: it is in the result's `failed`, and in the view `failures`.
        A dry run returns each stage's pending work instead.
        """
        from lake.jobs.engine.cluster import Cluster
        from lake.jobs.engine.runner import Options
        from lake.jobs.refreshing import preview_refresh, refresh_lake
        from lake.jobs.stages import STAGES

        snapshot, options = self._snapshot(), Options(progress, recheck, retry_failed)
        if dry_run:
            return preview_refresh(snapshot, STAGES, options)
        with Cluster(self._store.location, workers, scheduler, wait) as cluster:
            return refresh_lake(self._store, STAGES, cluster, options)

    def sql(self, query: str, *, as_of: int | str | date | None = None) -> duckdb.DuckDBPyRelation:
        """Return a lazy DuckDB relation. It keeps reading the snapshot of this moment.

        `as_of` is the number of an earlier refresh in the view `runs`, or a time.
        """
        from lake.store import connection

        return connection.query(self._as_of(as_of), query)

    def session(self, *, as_of: int | str | date | None = None) -> Session:
        """For several queries on one snapshot. Its `run` keeps the views that they create."""
        from lake.store.connection import Session

        return Session(self._as_of(as_of))

    def _as_of(self, run: int | str | date | None) -> Snapshot:
        from lake.jobs.run_log import snapshot_after

        return self._snapshot() if run is None else snapshot_after(self._snapshot(), run)

    def status(self) -> Status:
        from lake.jobs.stages import STAGES
        from lake.jobs.status import status

        return status(self._snapshot(), STAGES)

    def report(
        self,
        file: File = "report.html",
        *,
        cohort: str | None = None,
        variables: str | Iterable[str] = (),
        figures: File | None = None,
        figure_format: str = "png",
    ) -> None:
        """Write one HTML file on the lake or on a `cohort`, and each figure to a folder `figures`.

        `variables` are the metadata to test for associations, in place of those that it chooses.
        """
        from lake.jobs.report.page import write_report

        folder = None if figures is None else Path(figures)
        write_report(
            self._snapshot(), Path(file), cohort, listed(variables), folder, figure_format.lower()
        )

    def export_frequencies(
        self,
        folder: File,
        *,
        reference: str | None = None,
        cohort: str | None = None,
        level: str | None = None,
    ) -> list[Path]:
        """Write each sample's calls as PHLAME's CSV, to FOLDER/COHORT/SAMPLE_frequencies.csv."""
        from lake.jobs.outputs.frequencies import export_frequencies

        return export_frequencies(self._snapshot(), Path(folder), reference, cohort, level)

    def plot_tree(self, *, reference: str | None = None, level: str = "default") -> Figure:
        """The tree with its clades, coloured by those of `level`."""
        from lake.jobs.outputs.clade_figures import tree_figure

        return tree_figure(self._snapshot(), reference, level)

    def plot_composition(
        self, *, reference: str | None = None, level: str = "default", cohort: str | None = None
    ) -> Figure:
        """Each sample's clades of `level`, stacked."""
        from lake.jobs.outputs.clade_figures import composition_figure

        return composition_figure(self._snapshot(), reference, level, cohort)

    def plot_clade(
        self, clade: str, sample_id: str, *, reference: str | None = None, cohort: str | None = None
    ) -> Figure:
        """One sample's reads at a clade's markers, and the posterior that they give."""
        from lake.jobs.outputs.clade_figures import clade_figure

        return clade_figure(self._snapshot(), reference, cohort, sample_id, clade)
