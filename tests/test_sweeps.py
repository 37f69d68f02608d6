"""A sweep gives one table, wherever its runs take place, and leaves the thread pools as they were."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster  # noqa: F401  (it loads OpenMP, whose limit belongs to a thread)
from distributed import Client, LocalCluster
from joblib import parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

import hdcml as hd

BACKENDS = ["sequential", "threading", "loky", "multiprocessing"]


def threads():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}


@pytest.fixture(autouse=True)
def several_threads():
    """Every test begins with three threads in each pool, and must end so."""
    with threadpool_limits(3):
        before = threads()
        assert max(before.values()) > 1
        yield
        assert threads() == before


def product(d, rng):
    x = rng.normal(size=(200, d))
    return {"sum": (x @ x.T).sum()}


def by_hand():
    """The table that `run` must give, made without `sweep`."""
    root, rows = np.random.default_rng(0).integers(2**32, size=4).tolist(), []
    with threadpool_limits(1):
        for place, d in enumerate([100, 3000]):
            for trial in range(4):
                rng = np.random.default_rng([*root, place, trial])
                rows.append({"d": d, "trial": trial, **product(d, rng), "threads": 1})
    return pd.DataFrame(rows)


def run(n_jobs=None):
    def trial(d, rng):
        time.sleep(rng.spawn(1)[0].uniform(0, 0.03))  # so that runs overlap, and end in any order
        x = rng.normal(size=(200, d))
        most = max(pool["num_threads"] for pool in threadpool_info())
        return {"sum": (x @ x.T).sum(), "threads": most, "worker": (os.getpid(), threading.get_ident())}

    return hd.sweep(trial, {"d": [100, 3000]}, trials=4, rng=0, n_jobs=n_jobs, progress=False)


def check(table):
    pd.testing.assert_frame_equal(table[by_hand().columns], by_hand(), check_exact=True)


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_backend_and_the_number_of_workers_change_nothing(backend, n_jobs):
    with parallel_config(backend=backend):
        table = run(n_jobs)
    check(table)
    here = (os.getpid(), threading.get_ident()) in set(table["worker"])
    assert here == (n_jobs == 1 or backend == "sequential")


@pytest.mark.parametrize("processes", [True, False])
def test_the_same_call_runs_on_a_dask_cluster(processes):
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    cluster = LocalCluster(n_workers=1, threads_per_worker=3, processes=processes, **loopback)
    with cluster, Client(cluster) as client, parallel_config(backend="dask"):
        table = run()
        assert {pid for pid, _ in table["worker"]} == set(client.run(os.getpid).values())
    check(table)


@pytest.mark.parametrize("backend", BACKENDS)
def test_local_functions_and_classes_reach_the_workers_and_return(backend):
    class Box:
        def __init__(self, content):
            self.content = content

    with parallel_config(backend=backend, n_jobs=2):
        table = hd.sweep(lambda f, rng: {"box": Box(f(3))}, {"f": [lambda x: -x, str]}, progress=False)
    assert [box.content for box in table["box"]] == [-3, "3"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_nested_sweeps(backend):
    def outer(rng):
        inner = hd.sweep(product, {"d": 3000}, trials=3, rng=rng, n_jobs=2, progress=False)
        return {"inner": inner["sum"].sum(), "after": product(3000, rng)["sum"]}

    with parallel_config(backend="sequential"):
        expected = hd.sweep(outer, trials=3, rng=0, progress=False)
    with parallel_config(backend=backend):
        table = hd.sweep(outer, trials=3, rng=0, n_jobs=2, progress=False)
    pd.testing.assert_frame_equal(table, expected, check_exact=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_sweeps_from_several_threads_at_once(backend):
    def one(delay):
        time.sleep(delay)
        with parallel_config(backend=backend):
            return run(2)

    with ThreadPoolExecutor(3) as pool:
        tables = list(pool.map(one, [0, 0.02, 0.05]))
    for table in tables:
        check(table)


def test_the_first_sweep_to_end_leaves_the_other_its_limit():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def first():
        hd.sweep(lambda rng: first_in.set() or {"waited": second_in.wait(30)}, progress=False)
        first_out.set()

    def second(rng):
        second_in.set()
        return {"waited": first_out.wait(30), "threads": max(threads().values())}

    with ThreadPoolExecutor(1) as pool:
        pool.submit(first)
        assert first_in.wait(30)
        assert hd.sweep(second, progress=False).iloc[0].tolist() == [0, True, 1]


@pytest.mark.filterwarnings("ignore:.*setting n_jobs=1")
def test_a_sweep_inside_a_multiprocessing_worker():
    with multiprocessing.Pool(1) as pool:
        tables = pool.map(run, [None, 2])
    for table in tables:
        check(table)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_trial_that_raises_leaves_the_pools_as_they_were(backend):
    def trial(i, rng):
        time.sleep(0.1 * i)
        return {"y": 1 / i}

    with parallel_config(backend=backend, n_jobs=2), pytest.raises(ZeroDivisionError):
        hd.sweep(trial, {"i": [0, 2]}, progress=False)
    time.sleep(0.5)  # a thread cannot be stopped, so the other run goes on to its end
