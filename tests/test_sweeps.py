"""A sweep gives one table, wherever its runs take place."""

import os

import pandas as pd
from distributed import Client, LocalCluster
from joblib import parallel_config

import hdcml as hd


def run(**options):
    def trial(d, rng):
        x = rng.normal(size=(200, d))
        return {"sum": (x @ x.T).sum(), "process": os.getpid()}

    table = hd.sweep(trial, {"d": [100, 3000]}, trials=6, rng=0, progress=False, **options)
    return table.drop(columns="process"), set(table["process"])


def test_the_number_of_workers_changes_nothing():
    expected, _ = run()
    assert expected["sum"].is_unique
    for n_jobs in (2, 3):
        table, processes = run(n_jobs=n_jobs)
        assert os.getpid() not in processes
        pd.testing.assert_frame_equal(table, expected, check_exact=True)


def test_the_same_call_runs_on_a_dask_cluster():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, parallel_config(backend="dask"):
        table, processes = run()
        assert processes <= set(client.run(os.getpid).values())
    pd.testing.assert_frame_equal(table, run()[0], check_exact=True)
