import os
import socket

import distributed
import pytest

from lowpet_data.errors import InputError
from lowpet_data.listmode import Shares
from lowpet_data.parallel import jobs
from lowpet_data.parallel.jobs import run_jobs


@pytest.fixture(scope="module")
def scheduler():
    with distributed.LocalCluster(
        n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster.scheduler_address


def test_local_jobs_run_in_order_and_only_when_asked_for():
    done = []
    outcomes = run_jobs(done.append, "abc")
    assert (next(outcomes), done) == (("a", None), ["a"])


def test_a_cluster_gives_the_local_results_even_for_items_that_look_like_dask_tasks(scheduler):
    items = [(len, "abc"), (), ("x",), ("x",)]
    assert sorted(run_jobs(len, items, scheduler), key=repr) == sorted(
        run_jobs(len, items), key=repr
    )


def test_a_job_s_input_error_reaches_the_caller(scheduler):
    with pytest.raises(InputError, match="a fraction lies between"):
        list(run_jobs(Shares.of, [0.2, 20], scheduler))


def test_worker_processes_share_the_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    names, before = ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS"], dict(os.environ)
    assert dict(run_jobs(os.getenv, names, workers=4)) == dict.fromkeys(names, "3")
    assert os.environ == before


def test_a_dead_worker_process_is_explained():
    with pytest.raises(InputError, match="fewer --workers"):
        list(run_jobs(os._exit, [1, 1], workers=2))


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(jobs, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at '{address}'"):
            list(run_jobs(len, ["a"], address))
