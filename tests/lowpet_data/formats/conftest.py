import tarfile
from functools import cache

import pytest


@pytest.fixture(scope="session")
def unpacked(public_data, tmp_path_factory):
    """The contents of a public folder's archive, unpacked once."""

    @cache
    def unpack(name):
        folder = tmp_path_factory.mktemp(name)
        with tarfile.open(next((public_data / name).glob("*.tar.xz"))) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from 3.11.4
            archive.extractall(folder)
        return folder

    return unpack
