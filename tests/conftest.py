"""Real parts for the tests: shared data, samtools, MinIO and a separately started Dask cluster."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.archive import Archive

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


# Set before any S3 client exists, so that none looks for a cloud or for the developer's account.
S3_ADDRESS = f"127.0.0.1:{free_port()}"
for name in [name for name in os.environ if name.startswith(("AWS_", "STRAINLAKE_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testkey",
    AWS_SECRET_ACCESS_KEY="testsecret",
    AWS_REGION="us-east-1",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL=f"http://{S3_ADDRESS}",
    AWS_ALLOW_HTTP="true",
    STRAINLAKE_ENA_URL="http://127.0.0.1:1",
    STRAINLAKE_RETRIES="1",
)


def unavailable(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def program(name):
    return shutil.which(name) or unavailable(name)


@pytest.fixture(scope="session")
def data():
    return DATA if DATA.is_dir() else unavailable("../shared/data")


@pytest.fixture(scope="session")
def samtools():
    path = program("samtools")

    def run(*arguments):
        command = [path, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    return run


@pytest.fixture(scope="session")
def minimap2():
    return program("minimap2")


@contextmanager
def service(command, folder, stop=signal.SIGTERM, **environment):
    with (folder / f"{uuid.uuid4().hex}.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log
        )
        try:
            yield
        finally:
            process.send_signal(stop)
            process.wait(60)


class Minio:
    def __init__(self, folder):
        self._folder, self._running = folder, ExitStack()

    def start(self, data="data"):
        from pyarrow import fs

        command = [program("minio"), "server", "--quiet", "--address", S3_ADDRESS]
        self._running.enter_context(
            service(
                [*command, "--certs-dir", "certs", data],
                self._folder,
                signal.SIGKILL,
                MINIO_UPDATE="off",
                MINIO_CALLHOME_ENABLE="off",
                MINIO_BROWSER="off",
                MINIO_ROOT_USER="testkey",
                MINIO_ROOT_PASSWORD="testsecret",
            )
        )
        for _ in range(600):
            try:
                urllib.request.urlopen(f"http://{S3_ADDRESS}/minio/health/cluster").close()
                break
            except OSError:
                time.sleep(0.05)
        endpoint = os.environ["AWS_ENDPOINT_URL"]
        fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("tests")

    def stop(self):
        self._running.close()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def bucket(minio):
    """The URI of a bucket on MinIO."""
    return "s3://tests"


@pytest.fixture(scope="session")
def _archive():
    archive = Archive()
    yield archive
    archive.close()


@pytest.fixture
def archive(_archive, monkeypatch):
    """An empty stand-in for ENA, which accessions are resolved by."""
    monkeypatch.setenv("STRAINLAKE_ENA_URL", f"{_archive.url}/ena/portal/api")
    yield _archive
    _archive.reset()


@pytest.fixture(params=["disk", "s3"])
def lake_uri(request, tmp_path):
    if request.param == "disk":
        return str(tmp_path / "lake")
    return f"{request.getfixturevalue('bucket')}/{uuid.uuid4().hex}"


# An idle cluster would take a tenth of a core to watch itself.
UNWATCHED = {
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "10s",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The address of a `dask scheduler` with two workers."""
    from distributed import Client

    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    dask = [sys.executable, "-m", "dask"]
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        listener = [*dask, "scheduler", *loopback, "--port", str(port)]
        stack.enter_context(service(listener, folder, **UNWATCHED))
        for _ in range(2):
            worker = [*dask, "worker", address, *loopback, "--nthreads", "1"]
            # Workers import the stages that tests define.
            root = str(Path(__file__).parents[1])
            stack.enter_context(service(worker, folder, PYTHONPATH=root, **UNWATCHED))
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address


@pytest.fixture(scope="session")
def strainlake():
    """Run the installed command."""

    def run(*arguments, **options):
        command = [Path(sys.executable).with_name("strainlake"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run


@pytest.fixture(scope="session")
def species(tmp_path_factory):
    from tests.small_species import Species

    return Species(tmp_path_factory.mktemp("species"))
