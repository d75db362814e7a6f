"""Real parts for the tests: shared data, samtools, MinIO and a separately started Dask cluster."""

import os
import shutil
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
for name in [name for name in os.environ if name.startswith("AWS_") or name == "STRAINLAKE_URI"]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testkey",
    AWS_SECRET_ACCESS_KEY="testsecret",
    AWS_REGION="us-east-1",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL=f"http://{S3_ADDRESS}",
    AWS_ALLOW_HTTP="true",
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
def service(command, folder, **environment):
    with (folder / f"{uuid.uuid4().hex}.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log
        )
        try:
            yield
        finally:
            process.terminate()
            process.wait(60)


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    """The URI of an empty bucket on MinIO."""
    from pyarrow import fs

    folder = tmp_path_factory.mktemp("minio")
    command = [program("minio"), "server", "--quiet", "--address", S3_ADDRESS]
    with service(
        [*command, "--certs-dir", "certs", "data"],
        folder,
        MINIO_UPDATE="off",
        MINIO_CALLHOME_ENABLE="off",
        MINIO_BROWSER="off",
        MINIO_ROOT_USER="testkey",
        MINIO_ROOT_PASSWORD="testsecret",
    ):
        for _ in range(300):
            try:
                urllib.request.urlopen(f"http://{S3_ADDRESS}/minio/health/cluster").close()
                break
            except OSError:
                time.sleep(0.1)
        endpoint = os.environ["AWS_ENDPOINT_URL"]
        fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("tests")
        yield "s3://tests"


@pytest.fixture(params=["disk", "s3"])
def lake_uri(request, tmp_path):
    if request.param == "disk":
        return str(tmp_path / "lake")
    return f"{request.getfixturevalue('bucket')}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The address of a `dask scheduler` with two workers."""
    from distributed import Client

    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    dask = [sys.executable, "-m", "dask"]
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(service([*dask, "scheduler", *loopback, "--port", str(port)], folder))
        for _ in range(2):
            worker = [*dask, "worker", address, *loopback, "--nthreads", "1"]
            # Workers import the stages that tests define.
            stack.enter_context(service(worker, folder, PYTHONPATH=str(Path(__file__).parents[1])))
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
