"""What users are told about their profiles and types, wherever they look."""

from __future__ import annotations

import logging

from lake.store.community_schemas import CENTROID_SETS, PROFILES
from lake.store.connection import query
from lake.store.snapshots import Snapshot

logger = logging.getLogger(__name__)

NO_CENTROIDS = (
    "Profiles get no community type without centroids. For vaginal samples run "
    "`strainlake add centroids valencia`; for others, `strainlake train`."
)
_MOST_WARNINGS = 12


def ask_for_centroids(snapshot: Snapshot) -> None:
    if snapshot.files(PROFILES).overlapping([{}]) and not len(snapshot.read(CENTROID_SETS)):
        logger.warning("%s", NO_CENTROIDS)


def warn_of_types(before: Snapshot, after: Snapshot) -> None:
    """Only the new warnings. `status` has all."""
    old, new = ({*query(its, "FROM type_warnings").fetchall()} for its in (before, after))
    warnings = sorted(new - old)
    for cohort, source, centroids, warning in warnings[:_MOST_WARNINGS]:
        logger.warning("Cohort %r (%s), by %r: %s.", cohort, source, centroids, warning)
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        logger.warning("The view `type_warnings` has %d more.", more)
