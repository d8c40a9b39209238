"""`lowpet dashboard`."""

import logging
import os
import socket
import subprocess
import sys
import time
from typing import Any

from lowpet.tracking.store import open_store, store_file, store_uri
from lowpet_data.errors import InputError

HOST = "127.0.0.1"
_SERVER_SETTINGS = {
    # No job runner, and one worker below: a sixth of the memory.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    # These two serve language models, and reach the internet.
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # Left unset, MLflow advises its users to listen on every address.
    "MLFLOW_SERVER_ALLOWED_HOSTS": f"{HOST}:*,localhost:*",
    "PYTHONWARNINGS": "ignore",
}
# MLflow's default server adds an assistant that runs shell commands for anyone on this machine,
# and it connects to Docker. Under these two it has neither.
_PLAIN_SERVER = (
    ["--waitress-opts", "--threads=4"]
    if os.name == "nt"
    else ["--gunicorn-opts", "--threads=4 --log-level=warning --no-control-socket"]
)
log = logging.getLogger(__name__)


def dashboard(*, port: int = 5000) -> dict[str, Any]:
    """Serve the MLflow UI, to this machine only, until Ctrl-C.

    It shows mlflow/mlflow.db under the working directory, or the store in MLFLOW_TRACKING_URI.
    """
    uri = store_uri()
    if uri.startswith(("http:", "https:")):
        raise InputError(
            "MLFLOW_TRACKING_URI is a server with its own dashboard: open that address"
        )
    if (database := store_file(uri)) and not database.is_file():
        raise InputError(f"{database} does not exist: run this where you trained or compared")
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}): choose another --port") from None
    log.info("Starting the dashboard")
    address = f"http://{HOST}:{port}/"
    options = ["--host", HOST, "--port", str(port), "--workers", "1", *_PLAIN_SERVER]
    settings = {
        **_SERVER_SETTINGS,
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_REGISTRY_STORE_URI": uri,
    }
    command = [sys.executable, "-m", "mlflow", "server", *options, "--no-serve-artifacts"]
    with subprocess.Popen(command, env=os.environ | settings, stdout=sys.stderr) as server:
        try:
            # MLflow's front page is in its mode for language models, which shows no runs.
            address += f"#/experiments/{open_store()[1]}/runs?workflowType=machine_learning"
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.poll() is None:
                log.info("Open %s\nCtrl-C stops it", address)
            if server.wait():
                raise InputError("the MLflow server stopped: its messages are above")
        except KeyboardInterrupt:
            log.info("Stopping the dashboard")
        finally:
            server.terminate()
    return {"dashboard": address}


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
