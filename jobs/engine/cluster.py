"""The Dask cluster of a refresh: a local one, started only if there is work, or a running one."""

from __future__ import annotations

import asyncio
import logging
import math
import posixpath
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from lake.errors import InputError, LakeError, one_line, redact
from lake.formats import addresses, sources
from lake.jobs.engine.release import release
from lake.jobs.engine.worker import other_release
from lake.store.location import Location

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy.cluster import Cluster as DaskCluster

logger = logging.getLogger(__name__)

WAIT_SECONDS = 600
_BYTES_PER_WORKER = 2 * 2**30
_CONNECT_SECONDS, _LAST_SECONDS = 15, 0.5
_SECONDS_BETWEEN_COUNTS = 1
_FOLDERS_TO_CHECK = 20
# Ctrl-C reaches the workers too. The driver stops them, after it has committed what is finished.
_OUTLAST_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, lambda *_: None)\n"


class Cluster(ExitStack):
    """Closing it stops a local cluster, and only disconnects from a running one."""

    def __init__(
        self,
        location: Location,
        workers: int | None,
        scheduler: str | DaskCluster | None,
        wait: float = WAIT_SECONDS,
    ) -> None:
        if workers is not None and scheduler is not None:
            raise InputError("give --workers or --scheduler, not both")
        if workers is not None and workers < 1:
            raise InputError(f"--workers must be 1 or more, not {workers}")
        if not wait >= 0:
            raise InputError(f"--wait must be 0 or more seconds, not {wait}")
        super().__init__()
        self._location, self._workers, self._scheduler = location, workers, scheduler
        self._address = redact(str(getattr(scheduler, "scheduler_address", scheduler or "Dask")))
        self._wait = wait
        self._client: Client | None = None
        self._threads, self._counted_at, self._staffed_at = 0, -math.inf, math.inf

    def connect(self) -> Client:
        if self._client is None:
            self._client = self._join(self._scheduler) if self._scheduler else self._start()
            if self._scheduler:
                self._staffed_at = time.monotonic()
                while not self._count_threads():
                    time.sleep(_SECONDS_BETWEEN_COUNTS)
                self._check_releases()
        return self._client

    def threads(self) -> int:
        """At least 1. Raises if the cluster has been without workers for too long."""
        if time.monotonic() - self._counted_at >= _SECONDS_BETWEEN_COUNTS:
            self._count_threads()
        return max(self._threads, 1)

    def _count_threads(self) -> int:
        first, had = self._counted_at < 0, self._threads
        try:
            self._threads = sum(self.connect().nthreads().values())
        except (OSError, RuntimeError) as error:
            raise LakeError(
                f"{self._address}: the scheduler is gone ({one_line(error)})"
            ) from error
        self._counted_at = time.monotonic()
        if self._threads:
            self._staffed_at = self._counted_at
        elif self._counted_at - self._staffed_at > self._wait:
            raise LakeError(
                f"{self._address}: no worker for {self._wait:g} s; --wait allows longer"
            )
        elif self._scheduler and (first or had):
            logger.info("Waiting for a worker to join %s.", self._address)
        return self._threads

    def _check_releases(self) -> None:
        try:
            answers = self.connect().run(release)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"{self._address}: workers need strainlake {release()} installed"
            ) from error
        for worker, its in answers.items():
            if its != release():
                raise InputError(other_release(f"worker {worker}", its, release()))

    def check_reach(self, uris: Iterable[str]) -> None:
        """Refuse to start if a remote worker cannot see the lake, or reads that are seen here."""
        if not self._scheduler:
            return
        # One file of a folder, or of a server.
        places = {
            posixpath.dirname(uri) if addresses.is_local(uri) else urlsplit(uri).netloc: uri
            for uri in uris
        }
        chosen = list(places.values())[:: len(places) // _FOLDERS_TO_CHECK + 1]
        visible = [uri for uri in chosen if not _out_of_reach(None, [uri])]
        answers = self.connect().run(_out_of_reach, self._location, visible)
        for worker, problem in answers.items():
            if problem:
                raise InputError(
                    f"worker {worker} cannot reach {problem}. Workers need the same paths and "
                    "S3 settings as this machine"
                )

    def _start(self) -> Client:
        import dask
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster
        from distributed.system import MEMORY_LIMIT

        workers = self._workers or max(min(CPU_COUNT, MEMORY_LIMIT // _BYTES_PER_WORKER), 1)
        settings = {
            # Forking a process that has used Delta makes its runtime panic.
            "distributed.worker.multiprocessing-method": "spawn",
            # Workers hold no data that Dask could spill, so one that paused would never resume.
            "distributed.worker.memory.pause": False,
            # `dispatch` tries again by itself, and then knows which unit is to blame.
            "distributed.scheduler.allowed-failures": 0,
            # Or a worker that is starting again, some seconds after a death, is closed for good.
            "distributed.deploy.lost-worker-timeout": "1000d",
            # These sample each process for a dashboard, and there is none.
            "distributed.worker.profile.enabled": False,
            "distributed.admin.system-monitor.interval": "10s",
            "distributed.admin.tick.interval": "500ms",
        }
        self.enter_context(dask.config.set(settings))
        self.enter_context(_main_module_hidden())
        debug = logger.isEnabledFor(logging.DEBUG)
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            preload=[_OUTLAST_CTRL_C],
            memory_limit=MEMORY_LIMIT // workers,
            local_directory=self.enter_context(tempfile.TemporaryDirectory(prefix="strainlake-")),
            silence_logs=logging.WARNING if debug else logging.CRITICAL,
        )
        self.enter_context(cluster)

        async def stop_workers() -> None:
            await asyncio.gather(*(its.close(_LAST_SECONDS) for its in cluster.workers.values()))

        # Dask would give a busy worker five seconds to end work that nobody is waiting for.
        self.push(lambda failed, *_: failed and cluster.sync(stop_workers))
        client = Client(cluster, set_as_default=False)
        self.callback(client.close)
        return client

    def _join(self, scheduler: str | DaskCluster) -> Client:
        from distributed import Client

        try:
            client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self._address}: no Dask scheduler answers ({one_line(error)})"
            ) from error
        self.callback(client.close)
        return client


def _out_of_reach(location: Location | None, uris: Sequence[str]) -> str | None:
    try:
        if location:
            location.require()
        for uri in uris:
            sources.stamp(uri)
    except (LakeError, OSError) as error:
        return one_line(error)
    return None


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Keep spawned workers from running the user's script again, as they otherwise would.

    No task comes from that script, so it needs no `if __name__ == "__main__"` guard.
    """
    main = vars(sys.modules["__main__"])
    saved: dict[str, object] = {
        name: main[name] for name in ("__file__", "__spec__") if name in main
    }
    main.pop("__file__", None)
    main["__spec__"] = None
    try:
        yield
    finally:
        main.update(saved)
