"""Whatever goes wrong, one more refresh gives the tables of an undisturbed run."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
from distributed import Client

import lake
from lake.formats import connections
from lake.store.delta_log import DeltaLog
from tests.archive import Archive
from tests.conftest import program, unavailable
from tests.small_species import rows
from tests.whole_lakes import assert_same, contents, copy_lake, data_files

SAMPLES = 8
LAST = f"SRR{SAMPLES}_2.fastq.gz"
HALVES = """
    select count(*) from (select sample_id, count(*) as sites from pileups group by all)
    full join coverage using (sample_id)
    full join (select sample_id, count(*) as calls from clade_calls group by all) using (sample_id)
    where sites is distinct from round(breadth * 40000) or calls != 2
"""


class Study:
    """An archive, a lake that has been told of it, and that lake's tables after a refresh."""

    def __init__(self, species, folder, scheduler):
        self.archive, self.unrefreshed = Archive(), folder / "unrefreshed"
        self.url = f"{self.archive.url}/ena/portal/api"
        for n in range(1, SAMPLES + 1):
            first, second = species.reads(folder / "reads", n, a=n, b=3)
            self.archive.publish(f"SRR{n}", f"SAMN{n}", {"_1": first, "_2": second})
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("STRAINLAKE_ENA_URL", self.url)
            species.lake(self.unrefreshed).add_samples("c", "PRJNA1")
            assert (
                not copy_lake(self.unrefreshed, folder / "lake").refresh(scheduler=scheduler).failed
            )
        self.expected = contents(folder / "lake")
        assert len(self.expected["clade_calls"]) == 2 * SAMPLES


@pytest.fixture(scope="module")
def _study(species, scheduler, tmp_path_factory):
    study = Study(species, tmp_path_factory.mktemp("study"), scheduler)
    yield study
    study.archive.close()


@pytest.fixture
def study(_study, monkeypatch):
    monkeypatch.setenv("STRAINLAKE_ENA_URL", _study.url)
    _study.archive.calm()
    yield _study
    _study.archive.calm()


@pytest.fixture
def opened(study, lake_uri):
    return copy_lake(study.unrefreshed, lake_uri)


@pytest.fixture
def recovers(study, scheduler):
    def check(opened, expected=study.expected):
        study.archive.calm()
        assert not opened.refresh(scheduler=scheduler).failed
        assert_same(opened.uri, expected)

    return check


@contextmanager
def refreshing(opened, *options):
    with subprocess.Popen(
        [sys.executable, "-m", "lake", "--lake", opened.uri, "refresh", *options],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(opened, query):
    deadline = time.monotonic() + 120
    while not rows(opened, query):
        assert time.monotonic() < deadline, query
        time.sleep(0.1)


def assert_gone(processes):
    _, alive = psutil.wait_procs(processes, timeout=20)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_the_driver_is_killed_at_random_moments(opened, scheduler, recovers):
    rng = random.Random(opened.uri[:2])
    for run in range(1, 5):
        with refreshing(opened, "--scheduler", scheduler):
            wait_for(opened, f"from runs where run = {run}")
            time.sleep(rng.uniform(0, 1.5))
        assert rows(opened, HALVES) == [(0,)]
    assert ("unfinished",) in rows(opened, "select status from runs")
    recovers(opened)


def test_the_driver_dies_between_any_two_tables_of_a_commit(
    opened, scheduler, recovers, monkeypatch
):
    """The moments that a random kill seldom meets. Each death is one write later than the last."""
    write, left = DeltaLog.commit, [0]

    def dying(log, *arguments):
        if log._table.name in ("pileups", "coverage", "clade_calls") or left[1:]:
            left[:] = left[0] - 1, "a commit of results has begun"
        if left[0] < 0:
            raise SystemExit
        return write(log, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(DeltaLog, "commit", dying)
        for writes in range(1, 4):
            left[:] = [writes]
            with pytest.raises(SystemExit):
                lake.open(opened.uri).refresh(scheduler=scheduler)
            assert rows(opened, "from coverage") == rows(opened, "from pileups limit 1") == []
    recovers(opened)


def test_a_worker_is_killed(study, opened, scheduler):
    study.archive.faults[LAST] = ["stall"]
    with ThreadPoolExecutor(1) as pool, Client(scheduler, set_as_default=False) as client:
        refresh = pool.submit(opened.refresh, scheduler=scheduler)
        reader = study.archive.stalled.get(timeout=120)
        workers = map(psutil.Process, client.run(os.getpid).values())
        next(w for w in workers if any(c.laddr == reader for c in w.net_connections())).kill()
        assert not refresh.result(120).failed
        client.wait_for_workers(2, timeout=60)
    assert len(study.archive.asked(LAST)) == 2
    assert_same(opened.uri, study.expected)


GLUTTON = """
import time
from lake.jobs.counting import Counting

def add_fastq(self, first, second, usual=Counting.add_fastq):
    hoard = []
    while "SRR8_" in first and len(hoard) < 60:
        hoard.append(b"x" * 50_000_000)
        time.sleep(0.02)
    usual(self, first, second)

Counting.add_fastq = add_fastq
"""


def test_a_worker_runs_out_of_memory_on_one_sample(opened, recovers, monkeypatch):
    import dask

    monkeypatch.setattr("lake.jobs.engine.cluster._OUTLAST_CTRL_C", GLUTTON)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 900_000_000)
    # As if each restart took longer than Dask waits for one.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "100ms"}):
        result = opened.refresh(workers=1, wait=30)
    assert result.failed == {("pileup", "sp/c/SAMN8"): "its worker died each time; out of memory?"}
    assert result.done["call"] == SAMPLES - 1
    recovers(opened)


def test_two_refreshes_an_add_a_reader_and_a_compaction_at_once(
    species, study, opened, scheduler, tmp_path
):
    late = species.reads(tmp_path / "late", a=2)
    calm = copy_lake(study.unrefreshed, tmp_path / "calm")
    calm.add_samples("c", late)
    calm.refresh(scheduler=scheduler)

    study.archive.calm()
    study.archive.faults[LAST] = ["stall", "stall"]
    seen = set()
    with (
        refreshing(opened, "--scheduler", scheduler) as one,
        refreshing(opened, "--scheduler", scheduler) as other,
    ):
        wait_for(opened, "from runs where run = 2")
        study.archive.await_request(LAST)
        opened.add_samples("c", late)
        opened.compact(keep_days=0)
        study.archive.gate.set()
        while one.poll() is None or other.poll() is None:
            seen.update(rows(opened, HALVES))
            opened.compact(keep_days=0)
        assert [one.returncode, other.returncode] == [0, 0], (
            one.stderr.read(),
            other.stderr.read(),
        )
    assert seen == {(0,)}
    assert_same(opened.uri, contents(calm.uri))
    opened.compact(keep_days=0)
    stored, used = data_files(opened.uri)
    assert all("/snapshots/" in path for path in stored - used)


def test_the_s3_server_is_stopped_and_restarted(
    study, lake_uri, minio, scheduler, species, tmp_path
):
    """The reads are on S3, wherever the lake is. One sample holds the refresh at its midpoint."""
    prefix, names = f"s3://tests/{uuid.uuid4().hex}", sorted(study.archive.files)
    for name in names:
        connections._s3().pipe_file(f"{prefix}/{name}", study.archive.files[name])
    given = [f"{study.archive.url}/{n}" if "SRR2_" in n else f"{prefix}/{n}" for n in names]
    calm, opened = (species.lake(uri, "") for uri in (tmp_path / "calm", lake_uri))
    for its in (calm, opened):
        its.add_samples("c", given)
    calm.refresh(scheduler=scheduler)

    study.archive.calm()
    study.archive.faults["SRR2_1.fastq.gz"] = ["stall"]
    with ThreadPoolExecutor(1) as pool:
        refresh = pool.submit(opened.refresh, scheduler=scheduler)
        study.archive.await_request("SRR2_1")
        minio.stop()
        try:
            study.archive.gate.set()
            time.sleep(2)
        finally:
            minio.start()
        assert refresh.result(300).run == 1
    assert not opened.refresh(scheduler=scheduler).failed
    assert_same(opened.uri, contents(calm.uri))


@pytest.fixture
def small_disk(tmp_path):
    as_root = [] if os.geteuid() == 0 else [program("sudo"), "--non-interactive"]
    (disk := tmp_path / "disk").mkdir()
    mount = [*as_root, "mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        unavailable("the right to mount a small disk")
    yield disk
    subprocess.run([*as_root, "umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_the_disk_fills_up(study, store, small_disk, scheduler, recovers, request):
    if store == "s3":
        (minio := request.getfixturevalue("minio")).stop()
        request.addfinalizer(lambda: (minio.stop(), minio.start()))
        minio.start(small_disk / "minio")
    opened = copy_lake(
        study.unrefreshed, "s3://tests/full" if store == "s3" else small_disk / "lake"
    )
    study.archive.faults["SRR3_1.fastq.gz"] = ["stall"]
    with refreshing(opened, "--scheduler", scheduler) as process:
        study.archive.await_request("SRR3_1")
        with (small_disk / "filler").open("wb", 0) as filler, pytest.raises(OSError, match="space"):
            while shutil.disk_usage(small_disk):
                filler.write(bytes(1 << 20))
        study.archive.gate.set()
        _, messages = process.communicate(timeout=300)
    assert process.returncode == 1
    assert "error: " in messages
    assert "cannot be written" in messages.splitlines()[-1]
    assert "Traceback" not in messages
    assert rows(opened, HALVES) == [(0,)]
    (small_disk / "filler").unlink()
    recovers(opened)


def test_compact_makes_room_on_a_full_disk(study, small_disk):
    opened = copy_lake(study.unrefreshed, small_disk / "lake")
    opened.config("clades.min_genomes", 4)
    orphan = small_disk / "lake/tables/samples/orphan.parquet"
    with orphan.open("wb", 0) as filler, pytest.raises(OSError, match="space"):
        while shutil.disk_usage(small_disk):
            filler.write(bytes(1 << 20))
    os.utime(orphan, (0, 0))
    assert opened.compact(keep_days=0).bytes_deleted > 10**8
    assert opened.verify().faults == []


def test_what_is_removed_during_a_refresh_stays_removed(study, opened, scheduler):
    study.archive.faults.update({f"SRR{n}_1.fastq.gz": ["stall"] for n in range(1, SAMPLES + 1)})
    with ThreadPoolExecutor(1) as pool:
        refresh = pool.submit(opened.refresh, scheduler=scheduler)
        study.archive.await_request("SRR1_1")
        lake.open(opened.uri).remove("cohort", "c")
        study.archive.gate.set()
        assert "pileup" not in refresh.result(300).done
    assert rows(opened, "select count(*) from pileups") == [(0,)]
    assert opened.verify().faults == []


def test_ctrl_c_does_not_wait_for_a_silent_archive(study, tmp_path):
    study.archive.faults["PRJNA1"] = ["stall"]
    with refreshing(copy_lake(study.unrefreshed, tmp_path / "lake")) as process:
        study.archive.await_request("PRJNA1")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_downloads_are_cut_short_or_have_a_wrong_checksum(study, opened, scheduler, recovers):
    faults = {1: ["cut", "cut"], 2: ["cut", "nothing", "nothing"], 3: ["flipped"], 4: ["restamped"]}
    study.archive.faults.update({f"SRR{n}_1.fastq.gz": its for n, its in faults.items()})
    failed = {
        unit[-1]: why for (_, unit), why in opened.refresh(scheduler=scheduler).failed.items()
    }
    assert sorted(failed) == ["2", "3", "4"]
    assert "cut short" in failed["2"]
    assert "wrong checksum" in failed["3"]
    assert "wrong checksum" in failed["4"]
    assert len(rows(opened, "from coverage")) == SAMPLES - 3
    recovers(opened)


@pytest.mark.parametrize(
    ("lake_uri", "stop"),
    [
        ("disk", lambda pid: os.killpg(pid, signal.SIGINT)),
        ("s3", lambda pid: os.killpg(pid, signal.SIGINT)),
        ("disk", lambda pid: os.killpg(pid, signal.SIGTERM)),
        ("disk", lambda pid: os.kill(pid, signal.SIGKILL)),
    ],
    ids=["ctrl-c", "ctrl-c-s3", "terminate", "kill"],
    indirect=["lake_uri"],
)
def test_a_stopped_refresh_keeps_its_work_and_leaves_no_process(study, opened, recovers, stop):
    study.archive.faults[LAST] = ["stall"]
    with refreshing(opened, "--workers", "1") as process:
        study.archive.await_request(LAST)
        wait_for(opened, "from coverage")
        time.sleep(0.3)
        children = psutil.Process(process.pid).children(recursive=True)
        stop(process.pid)
        # The download would stall for two minutes.
        _, messages = process.communicate(timeout=60)
        assert_gone(children)
    assert "Traceback" not in messages
    assert rows(opened, "from failures") == []
    if process.returncode != -signal.SIGKILL:
        assert process.returncode == 130
        assert len(rows(opened, "from coverage")) == SAMPLES - 1
        assert rows(opened, "select status, done_by_stage['pileup'] from runs") == [
            ("interrupted", SAMPLES - 1)
        ]
    recovers(opened)


def test_no_credential_reaches_the_lake_or_a_message(
    study, bucket, scheduler, strainlake, tmp_path
):
    opened = copy_lake(study.unrefreshed, f"{bucket}/{uuid.uuid4().hex}")
    link = f"{study.archive.url}/SRR1_1.fastq.gz"
    (tmp_path / "s.csv").write_text(f"sample,fastq_1,link\ns,{link},{link}?token=testsecret\n")
    opened.add_samples("c", tmp_path / "s.csv")
    (tmp_path / "s.csv").write_text(f"sample,fastq_1\nt,{link}?X-Amz-Signature=testsecret\n")
    process = strainlake("--lake", opened.uri, "refresh", "--scheduler", scheduler)
    assert "password, token or signature" in process.stderr
    wrong = os.environ | {"AWS_SECRET_ACCESS_KEY": "testsecret2"}
    refused = strainlake("--lake", opened.uri, "refresh", env=wrong)
    assert (process.returncode, refused.returncode) == (1, 1)
    held = [t.to_pylist() for n, t in contents(opened.uri).items() if n != "pileups"]
    held.append(rows(opened, "select settings, error from runs"))
    assert "testsecret" not in f"{process}{refused}{held}"
