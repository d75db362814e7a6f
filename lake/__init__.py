"""strainlake: add inputs, refresh, query."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lake.errors import InputError, LakeError

if TYPE_CHECKING:
    from os import PathLike

    from lake.jobs.api import Lake

__all__ = ["InputError", "LakeError", "open"]


def open(uri: str | PathLike[str]) -> Lake:
    """Return the lake at a folder or an ``s3://`` prefix. The first ``add_*`` call creates it."""
    from lake.jobs.api import Lake  # Deferred, so that `strainlake --help` loads no engine.

    return Lake(uri)
