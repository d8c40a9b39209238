"""Cohorts and bundles for studies that take a second or two."""

import json
import shutil
from dataclasses import replace

from lowpet.bundles import open_bundle
from lowpet_data.cohort import read_cohort, write_cohort


def changed_cohort(source, folder, change):
    """A new table over the same images. `change` maps a scan to its new fields, or None to drop."""
    folder.mkdir(parents=True)
    changes = [(scan, change(scan)) for scan in read_cohort(source).scans]
    write_cohort([replace(scan, **new) for scan, new in changes if new is not None], folder)
    return folder


def gaussian_bundle(folder, sigma_voxels):
    shutil.copytree(open_bundle("gaussian").folder, folder)
    file = folder / "configs" / "inference.json"
    config = json.loads(file.read_text())
    config["filter"]["sigma_voxels"] = sigma_voxels
    file.write_text(json.dumps(config))
    return folder
