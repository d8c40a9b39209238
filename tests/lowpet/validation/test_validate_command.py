from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lowpet
from lowpet.tracking.store import open_store
from lowpet_data.errors import InputError
from lowpet_data.formats import write_volume
from support.cylinders import cylinder

SCAN, TRUTH = cylinder(shape=(36, 36, 24))
QUICK = {"methods": ["gaussian"], "diameters_mm": [8, 90], "contrasts": [2]}


def test_a_study_folder_gives_a_report_and_a_run_that_name_no_patient(tmp_path):
    study = tmp_path / "study"
    write_volume(SCAN, study / "=Jane Roe" / "pet.dcm")
    write_volume(replace(SCAN, data=np.stack([0 * SCAN.data, SCAN.data], -1)), study / "Roe.nii")
    write_volume(replace(SCAN, data=np.uint8(TRUTH > 500)), study / "Roe_mask.nii")
    (study / "Roe_cut.nii").write_bytes((study / "Roe.nii").read_bytes()[:900])
    result = lowpet.validate(study, tmp_path / "out", **QUICK)

    assert result["answer"][0].startswith("gaussian keeps 9 in 10 lesions from 8 mm at 2:1")
    assert [len(result["skipped"]), len(result["failures"])] == [1, 1]
    rows = pd.read_csv(result["lesions"])
    assert list(rows)[:6] == ["scan", "method", "diameter_mm", "contrast", "snr", "recovery"]
    sizes = rows.groupby(["scan", "method"]).size()
    assert set(sizes.index.get_level_values("scan")) == {"'=Jane Roe/pet.dcm", "Roe.nii"}
    assert sizes.min() >= 50
    means = rows.groupby("method")["recovery"].mean()
    assert means["gaussian"] < 0.9 < 0.99 < means["input"] < 1.01

    client, experiment = open_store()
    run = client.get_run(result["mlflow_run"])
    (child,) = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{run.info.run_id}'")
    assert child.data.metrics["noise_removed"] == result["methods"][1]["noise_removed"]
    kept = Path(client.download_artifacts(run.info.run_id, "", str(tmp_path)))
    texts = [(kept / name).read_text() for name in ("report.html", "lesions.csv", "scans.csv")]
    assert texts[0] == result["report"].read_text()
    assert "the last was tested alone" in texts[0]
    words = texts[1:] + texts[0].split("base64,")[:1]
    words += [part.partition('"')[2] for part in texts[0].split("base64,")[1:]]
    assert not any("Roe" in text for text in [*words, str(run.data), str(child.data)])


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (0 * SCAN.data, {}, "holds no activity"),
        (0 * SCAN.data + 1, {}, "no noise"),
        (SCAN.data[..., :1], {}, "too few slices"),
        (SCAN.data, {"diameters_mm": [90]}, "no room for a lesion"),
        (SCAN.data, {"fwhm_mm": 0.45}, "does not suit its 2 mm voxels"),
        (SCAN.data, {"contrasts": [1]}, "--contrasts must be 1.01 or more"),
        (SCAN.data, {"methods": ["input"]}, "at least one method"),
    ],
)
def test_what_cannot_be_validated_is_refused(tmp_path, data, options, cause):
    scan = write_volume(replace(SCAN, data=data), tmp_path / "scan.nii")
    with pytest.raises(InputError, match=cause):
        lowpet.validate(scan, tmp_path / "out", **QUICK | options, tracking=False)
    assert not (tmp_path / "out").exists()
