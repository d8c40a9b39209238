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
