"""`lowpet dashboard`."""

import logging
import os
import socket
import subprocess
import sys
from typing import Any

from lowpet.tracking.store import store_file, store_uri
from lowpet_data.errors import InputError

HOST = "127.0.0.1"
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
    address = f"http://{HOST}:{port}"
    log.info("Starting the dashboard at %s; Ctrl-C stops it", address)
    # One worker and no job runner: a sixth of the memory.
    options = ["--host", HOST, "--port", str(port), "--workers", "1"]
    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": uri}
    command = [sys.executable, "-m", "mlflow", "server", *options, "--no-serve-artifacts"]
    with subprocess.Popen(command, env=os.environ | settings, stdout=sys.stderr) as server:
        try:
            if server.wait():
                raise InputError("the MLflow server stopped: its messages are above")
        except KeyboardInterrupt:
            server.terminate()
    return {"dashboard": address}
