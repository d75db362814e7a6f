"""The verbs for taxonomic profiles and community types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lake.jobs.api.handle import File, Handle, listed, uri_of, uris_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Communities(Handle):
    def add_profiles(
        self,
        cohort: str,
        files: File | Iterable[File],
        *,
        source: str | None = None,
        samples_in: str | None = None,
        nested: bool | None = None,
        ignore: str | Iterable[str] = (),
        rename: bool = True,
        replace: bool = False,
    ) -> None:
        """Add taxonomic profiles. Any of `files` may be a taxonomy for the others.

        `source` tells a sample's profiles apart. `samples_in` (`rows` or `columns`), `nested` and
        `ignore` (headings) settle what a table leaves in doubt. Without `rename`, names are taken
        as they are written and nothing is set aside. `replace` corrects earlier profiles.
        """
        from lake.formats.profile_tables import Reading
        from lake.jobs.inputs.profiles import Request, add_profiles

        reading = Reading(samples_in, listed(ignore), rename)
        add_profiles(self._store, Request(cohort, uris_of(files), source, reading, nested, replace))

    def add_centroids(self, name: str, file: File | None = None, *, replace: bool = False) -> None:
        """Add a set of centroids. Without a `file`, `valencia` is downloaded."""
        from lake.jobs.inputs.centroids import add_centroids

        add_centroids(self._store, name, uri_of(file), replace)

    def add_synonyms(self, file: File) -> None:
        """Add a table of names, each with what it is to be counted as."""
        from lake.jobs.inputs.centroids import add_synonyms

        add_synonyms(self._store, uris_of(file)[0])

    def train(
        self,
        name: str,
        *,
        cohort: str | None = None,
        source: str | None = None,
        clusters: int | None = None,
        split: Mapping[str, int | None] | None = None,
        labels: File | None = None,
        by: str | None = None,
        replace: bool = False,
    ) -> list[dict[str, Any]]:
        """Make centroids from a cohort's profiles, and return each type's size and largest taxa.

        Types are clusters, or else the `labels` of a file, or the metadata column `by`; with both,
        that column of the file. `split` divides types further, each into a number of clusters or
        the best number.
        """
        from lake.jobs.inputs.training import Request, train

        request = Request(name, cohort, source, clusters, split or {}, uri_of(labels), by, replace)
        return train(self._snapshot(), request)

    def export_types(
        self,
        file: File,
        *,
        centroids: str | None = None,
        cohort: str | None = None,
        source: str | None = None,
    ) -> None:
        """Write a cohort's types as the CSV that Valencia.py writes."""
        from lake.jobs.outputs.type_files import export_types

        export_types(self._snapshot(), Path(file), centroids, cohort, source)

    def export_centroids(self, file: File, *, centroids: str | None = None) -> None:
        """Write centroids as the CSV that `add_centroids` reads."""
        from lake.jobs.outputs.type_files import export_centroids

        export_centroids(self._snapshot(), centroids, Path(file))

    def plot_scores(
        self, *, centroids: str | None = None, cohort: str | None = None, source: str | None = None
    ) -> Figure:
        """How like its centroid each type's samples are."""
        from lake.jobs.outputs.type_figures import scores_figure

        return scores_figure(self._snapshot(), centroids, cohort, source)

    def plot_types(
        self, *, centroids: str | None = None, cohort: str | None = None, source: str | None = None
    ) -> Figure:
        """The mean composition of each type's samples."""
        from lake.jobs.outputs.type_figures import types_figure

        return types_figure(self._snapshot(), centroids, cohort, source)
