import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import lowpet

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_pictures")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """A client of `dask scheduler`, and its two `dask worker` processes by name."""
    file = str(tmp_path / "scheduler.json")

    def start(program, *options):
        command = [sys.executable, "-m", "dask", program, "--scheduler-file", file, *LOOPBACK]
        return subprocess.Popen([*command, *options], cwd=tmp_path)

    scheduler = start("scheduler", "--port", "0")
    alone = ["--nthreads", "1", "--no-nanny", "--local-directory", "."]
    workers = {name: start("worker", "--name", name, *alone) for name in ("one", "two")}
    try:
        with distributed.Client(scheduler_file=file, set_as_default=False, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, workers
    finally:
        for process in (*workers.values(), scheduler):
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_busy_worker_gives_the_local_metrics(tiny_cohort, tmp_path, cluster):
    client, workers = cluster
    options = {"methods": ["gaussian"], "folds": 3, "tracking": False}
    local = lowpet.compare(tiny_cohort, tmp_path / "local", **options)
    options["scheduler"] = client.scheduler.address
    with ThreadPoolExecutor(1) as pool:
        study = pool.submit(lowpet.compare, tiny_cohort, tmp_path / "remote", **options)
        while not (busy := [address for address, jobs in client.processing().items() if jobs]):
            assert not study.done(), study.result()
            time.sleep(0.05)
        workers[client.scheduler_info()["workers"][busy[0]]["name"]].kill()
        remote = study.result(timeout=300)
    assert len(client.nthreads()) == 1
    assert remote["metrics"].read_bytes() == local["metrics"].read_bytes()
