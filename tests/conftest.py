import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public test files."""
    folder = os.environ.get("LOWPET_TEST_DATA")
    if not folder:
        pytest.skip("LOWPET_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def _own_store(tmp_path_factory):
    """One MLflow store for all tests, made on first use: making one takes seconds."""
    with pytest.MonkeyPatch.context() as patch:
        database = tmp_path_factory.mktemp("store") / "mlflow.db"
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
        yield


@pytest.fixture
def store():
    """A client of the tests' store."""
    from lowpet.tracking.store import open_store

    return open_store()[0]


@pytest.fixture(scope="session")
def tiny_cohort(tmp_path_factory):
    from support.cohorts import blob_cohort

    return blob_cohort(tmp_path_factory.mktemp("cohort"))
