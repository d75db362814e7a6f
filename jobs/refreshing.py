"""A whole refresh: its row in `runs`, the sources, and then the stages."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from lake.errors import LakeError, one_line
from lake.jobs.engine.cluster import Cluster
from lake.jobs.engine.planner import LakeState, preview
from lake.jobs.engine.release import release
from lake.jobs.engine.runner import Options, RefreshResult, refresh
from lake.jobs.engine.stage import Stage
from lake.jobs.inputs import following
from lake.jobs.run_log import RunLog
from lake.jobs.settings import Settings
from lake.jobs.status import StageStatus, stage_statuses
from lake.jobs.type_messages import ask_for_centroids, warn_of_types
from lake.store.schemas import SETTINGS
from lake.store.snapshots import Snapshot, Store


def refresh_lake(
    store: Store, stages: Sequence[Stage], cluster: Cluster, options: Options
) -> RefreshResult:
    with store.lease():
        log = RunLog(store, release(), Settings(store.snapshot().records(SETTINGS)).in_force())
        result, before = RefreshResult(run=log.run), store.snapshot()
        try:
            followed = following.follow_sources(store)
            result.new_samples = followed.new_samples
            result.failed |= {(following.STAGE, unit): why for unit, why in followed.failed.items()}
            refresh(store, stages, cluster, options, result)
        except (Exception, KeyboardInterrupt) as error:
            with suppress(LakeError, OSError):  # The lake itself may be what has failed.
                if isinstance(error, KeyboardInterrupt):
                    log.finish("interrupted", result)
                else:
                    log.finish("stopped", result, one_line(error))
            raise
        log.finish("failures" if result.failed else "done", result)
        ask_for_centroids(store.snapshot())
        if result.done["type"]:
            warn_of_types(before, store.snapshot())
    return result


def preview_refresh(
    snapshot: Snapshot, stages: Sequence[Stage], options: Options
) -> list[StageStatus]:
    following.preview_sources(state := LakeState(snapshot))
    return stage_statuses(preview(state, stages, options.recheck, options.retry_failed))
