import http.client
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from sqlalchemy import Pool, event

import lowpet
from lowpet.tracking import start_run
from lowpet.tracking.store import open_store
from lowpet_data.errors import InputError

ONE_RUN = """
from lowpet.tracking import start_run
with start_run("same name", kind="train") as run:
    run.log_metrics({"loss": 1})
"""


def test_parallel_first_use_gives_separate_runs_and_a_dashboard(tmp_path, monkeypatch):
    folder = tmp_path / "a #1 $b? %41"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    with pytest.raises(InputError, match=r"mlflow\.db does not exist"):
        lowpet.dashboard()
    writers = [subprocess.Popen([sys.executable, "-c", ONE_RUN]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0] * 3
    client, experiment = open_store()
    runs = client.search_runs([experiment])
    assert [run.info.status for run in runs] == ["FINISHED"] * 3

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match="choose another --port"):
            lowpet.dashboard(port=port)
    address = f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/get?run_id={runs[0].info.run_id}"
    server = subprocess.Popen([sys.executable, "-m", "lowpet", "dashboard", "--port", str(port)])
    try:
        assert b"same name" in fetch_when_up(address)
        assert status_of(port, "/ajax-api/3.0/mlflow/assistant/providers") == 404
        assert status_of(port, "/", {"Host": "elsewhere.example"}) == 403
        assert status_of(port, "/", {"Host": "localhost:5001"}) == 200  # as through an SSH tunnel
    finally:
        server.terminate()
    assert server.wait() == 0
    assert [entry.name for entry in folder.iterdir()] == ["mlflow"]


def status_of(port, path, headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers=headers or {})
        return connection.getresponse().status


def fetch_when_up(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(240):
        with suppress(OSError), direct.open(address, timeout=30) as reply:
            return reply.read()
        time.sleep(0.5)
    raise TimeoutError(address)


def test_an_interrupted_run_is_marked_killed(store):
    with pytest.raises(KeyboardInterrupt), start_run("stopped", kind="train") as run:
        raise KeyboardInterrupt
    assert store.get_run(run.id).info.status == "KILLED"


def test_a_new_store_is_closed_before_it_is_renamed(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    changes, open_at_rename, rename = [], [], Path.replace
    counters = {"connect": lambda *_: changes.append(1), "close": lambda *_: changes.append(-1)}

    def counting_rename(source, target):
        open_at_rename.append(sum(changes))
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", counting_rename)
    with ExitStack() as stack:
        for name, counter in counters.items():
            event.listen(Pool, name, counter)
            stack.callback(event.remove, Pool, name, counter)
        open_store()
    assert changes
    assert open_at_rename == [0]
