"""The Dask cluster of a refresh: a local one, started only if there is work, or a running one."""

from __future__ import annotations

import logging
import posixpath
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from lake.errors import InputError, LakeError, one_line
from lake.formats import sources
from lake.store.location import Location

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

_BYTES_PER_WORKER = 2 * 2**30
_CONNECT_SECONDS = 15
_WORKER_WAIT_SECONDS = 600
_FOLDERS_TO_CHECK = 20
# Ctrl-C reaches the workers too. The driver stops them, after it has committed what is finished.
_OUTLAST_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, lambda *_: None)\n"


class Cluster(ExitStack):
    """Closing it stops a local cluster, and only disconnects from a running one."""

    def __init__(self, location: Location, workers: int | None, scheduler: str | None) -> None:
        if workers is not None and scheduler is not None:
            raise InputError("give --workers or --scheduler, not both")
        if workers is not None and workers < 1:
            raise InputError(f"--workers must be 1 or more, not {workers}")
        super().__init__()
        self._location = location
        self._workers = workers
        self._scheduler = scheduler
        self._client: Client | None = None

    def connect(self) -> Client:
        if self._client is None:
            self._client = self._join(self._scheduler) if self._scheduler else self._start()
        return self._client

    def threads(self) -> int:
        return max(sum(self.connect().nthreads().values()), 1)

    def check_reach(self, uris: Sequence[str]) -> None:
        """Refuse to start if a remote worker cannot see the lake, or reads that are seen here."""
        if not self._scheduler:
            return
        one_a_folder = list({posixpath.dirname(uri): uri for uri in uris}.values())
        step = len(one_a_folder) // _FOLDERS_TO_CHECK + 1
        visible = [uri for uri in one_a_folder[::step] if not _out_of_reach(None, [uri])]
        try:
            answers = self.connect().run(_out_of_reach, self._location, visible)
        except ImportError as error:
            raise InputError(f"{self._scheduler}: workers need strainlake installed") from error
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
            # These sample each process for a dashboard, and there is none.
            "distributed.worker.profile.enabled": False,
            "distributed.admin.system-monitor.interval": "10s",
            "distributed.admin.tick.interval": "500ms",
        }
        self.enter_context(dask.config.set(settings))
        self.enter_context(_main_module_hidden())
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            preload=[_OUTLAST_CTRL_C],
            memory_limit=MEMORY_LIMIT // workers,
            local_directory=self.enter_context(tempfile.TemporaryDirectory(prefix="strainlake-")),
            silence_logs=logging.WARNING
            if logger.isEnabledFor(logging.DEBUG)
            else logging.CRITICAL,
        )
        self.enter_context(cluster)
        client = Client(cluster, set_as_default=False)
        self.callback(client.close)
        return client

    def _join(self, address: str) -> Client:
        from distributed import Client

        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: no Dask scheduler answers ({one_line(error)})") from error
        self.callback(client.close)
        if not client.nthreads():
            logger.info("Waiting for a worker to join %s.", address)
            try:
                client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
            except TimeoutError as error:
                raise LakeError(f"{address}: no worker in {_WORKER_WAIT_SECONDS} s") from error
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
