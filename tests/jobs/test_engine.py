import psutil
import pytest
from distributed import Client, LocalCluster

from lake import InputError, LakeError
from lake.jobs.engine.cluster import Cluster
from lake.jobs.engine.planner import LakeState, plan_stage
from lake.jobs.engine.recorder import Recorder
from lake.jobs.engine.runner import Options, refresh
from lake.jobs.engine.worker import Outcome
from lake.store.location import Location
from lake.store.schemas import FAILURES, SAMPLES
from lake.store.snapshots import Store
from tests.jobs.toy_stage import Rules, prepare_one_at_most, stage


@pytest.fixture
def store(tmp_path):
    store = Store(Location.parse(tmp_path))
    store.location.create()
    return store


@pytest.fixture
def run(store, scheduler):
    def run(subjects, **options):
        with Cluster(store.location, None, scheduler) as cluster:
            return refresh(store, [stage(subjects, **options)], cluster, Options())

    return run


def subjects_in(store):
    return {record["sample_id"]: record["subject"] for record in store.snapshot().records(SAMPLES)}


def test_only_what_changed_is_redone(store, run):
    wanted = dict.fromkeys(("a", "b/c", "b%2Fc", "d"), "old")
    assert run(wanted).done == {"toy": 4}
    number = store.snapshot().number
    assert not run(wanted).done
    assert store.snapshot().number == number

    wanted = {"a": "old", "b/c": "new", "d": "old", "e": "new"}
    assert run(wanted).done == {"toy": 2}
    assert subjects_in(store) == wanted
    assert run(wanted, version=2).done == {"toy": 4}
    assert run(wanted, version=2, settings=(Rules(2),)).done == {"toy": 4}
    assert not run(wanted, version=2, settings=(Rules(2),), batch_size=1).done
    assert subjects_in(store) == wanted


def test_a_failure_keeps_to_its_unit_and_keeps_the_earlier_result(store, run):
    run({"bad": "old"})
    wanted = {"bad": "raise"} | {str(number): "fine" for number in range(30)}
    result = run(wanted)
    assert (result.done, result.failed) == (
        {"toy": 30},
        {("toy", "c/bad"): "RuntimeError: two lines"},
    )
    assert subjects_in(store) == wanted | {"bad": "old"}
    (failure,) = store.snapshot().records(FAILURES)
    assert (failure["cohort"], failure["sample_id"]) == ("c", "bad")

    # An error that nobody foresaw gets three refreshes to pass.
    assert [bool(run(wanted).held) for _ in range(3)] == [False, False, True]
    assert not run(wanted | {"bad": "old"}).failed
    assert not store.snapshot().records(FAILURES)


def test_a_unit_that_kills_its_worker_fails_alone(store, run, scheduler):
    import dask

    with Client(scheduler, set_as_default=False) as client:
        # One death a task in place of four keeps the test short.
        client.run_on_scheduler(
            lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0)
        )
        try:
            result = run({"bad": "die"} | {str(number): "fine" for number in range(30)})
            assert len(subjects_in(store)) == 30
            # A bundle that is too much for a worker is done a unit at a time.
            apart = run(dict.fromkeys("ab", "fine"), bundle=("one",), prepare=prepare_one_at_most)
        finally:
            usual = dask.config.get("distributed.scheduler.allowed-failures")
            client.run_on_scheduler(
                lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", usual)
            )
            client.wait_for_workers(2, timeout=60)
    assert list(result.failed) == [("toy", "c/bad")]
    assert (apart.done, apart.failed) == ({"toy": 2}, {})


def test_batches_in_flight_are_bounded_and_results_are_committed_on_the_way(
    store, run, monkeypatch
):
    submit, add = Client.submit, Recorder.add
    flying, stored_so_far = [0], []

    def submitting(*arguments, **options):
        flying.append(flying[-1] + 1)
        return submit(*arguments, **options)

    def adding(*arguments):
        flying.append(flying[-1] - 1)
        stored_so_far.append(len(subjects_in(store)))
        add(*arguments)

    monkeypatch.setattr(Client, "submit", submitting)
    monkeypatch.setattr(Recorder, "add", adding)
    run({str(number): "slow" for number in range(24)}, batch_size=1)
    assert max(flying) <= 6
    assert 0 < stored_so_far[-1] < 24


def test_an_interrupted_refresh_keeps_what_had_arrived(store, run, monkeypatch):
    def interrupt(recorder):
        if recorder._waiting:
            raise KeyboardInterrupt

    monkeypatch.setattr(Recorder, "flush_if_due", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(dict.fromkeys("abc", "fine"))
    assert len(subjects_in(store)) == 1


def test_a_result_from_an_outdated_plan_does_not_replace_a_newer_one(store, run):
    plan = plan_stage(stage({"a": "old", "b": "old"}), LakeState(store.snapshot()))
    run({"a": "new"})
    recorder = Recorder(plan)
    for job in plan.jobs:
        rows = SAMPLES.from_records([{**job.unit.key, "subject": "old"}])
        recorder.add(job, Outcome({SAMPLES.name: rows}))
    recorder.flush()
    assert subjects_in(store) == {"a": "new", "b": "old"}


def test_a_local_cluster_listens_on_loopback_and_leaves_nothing_behind(store):
    me = psutil.Process()
    before = set(me.children(recursive=True))
    with Cluster(store.location, 1, None) as cluster:
        pausing = cluster.connect().run(
            lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction
        )
        assert list(pausing.values()) == [False]
        workers = [p for p in set(me.children(recursive=True)) - before if p.net_connections()]
        sockets = [c for process in (me, *workers) for c in process.net_connections()]
        assert {c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert len(workers) == 1
    assert not workers[0].is_running()


def test_workers_of_another_release_are_refused_whenever_they_join(store, run, scheduler):
    def pretend(release):
        from lake.jobs.engine import release as module

        usual = module.metadata.version
        module.metadata.version = lambda _: release
        module.release.cache_clear()
        if release:
            module.release()
        module.metadata.version = usual

    with Client(scheduler, set_as_default=False) as client:
        try:
            with Cluster(store.location, None, scheduler) as cluster:
                cluster.connect()
                client.run(pretend, "0.0.9")
                with pytest.raises(InputError, match=r"a worker on .* runs strainlake 0\.0\.9"):
                    refresh(store, [stage({"a": "fine"})], cluster, Options())
            with pytest.raises(InputError, match=r"worker tcp:.* runs strainlake 0\.0\.9"):
                run({"a": "fine"})
        finally:
            client.run(pretend, None)
    assert not subjects_in(store)


def test_a_cluster_without_workers_is_not_waited_for_without_end(store):
    dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=dashboard
        ) as empty,
        Cluster(store.location, None, empty, wait=0.5) as cluster,
        pytest.raises(LakeError, match=r"no worker for 0\.5 s"),
    ):
        refresh(store, [stage({"a": "fine"})], cluster, Options())
