import json
import shutil

import pytest

from lowpet.bundles import open_bundle, shipped_bundles


@pytest.fixture(scope="session", params=[bundle.name for bundle in shipped_bundles()])
def bundle(request, tmp_path_factory):
    """Each shipped bundle, copied far from the others."""
    folder = tmp_path_factory.mktemp("elsewhere") / request.param
    shutil.copytree(open_bundle(request.param).folder, folder)
    copy = open_bundle(folder)
    inference = copy.config("inference")
    if "steps" in inference["inferer"]:  # a fit to each scan: a short one keeps the same promises
        inference["inferer"]["steps"] = 3
        copy.config_file("inference").write_text(json.dumps(inference))
    return copy
