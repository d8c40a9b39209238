import json

import pandas as pd

from lowpet.bundles import open_bundle
from lowpet.cli import main
from lowpet.commands import demo_steps
from lowpet_data.cohort import read_cohort

SCANNER = {"rings": 10, "ring_pitch_mm": 4, "crystals_per_ring": 96, "diameter_mm": 110}


def test_a_tiny_demo_runs_from_list_mode_to_a_report(tmp_path, monkeypatch, capsys):
    scanner, out = tmp_path / "scanner.json", tmp_path / "demo"
    scanner.write_text(json.dumps(SCANNER))
    mice = {"subjects": 3, "counts": 3e5, "beds": 1, "scanner": str(scanner)}
    monkeypatch.setattr(demo_steps, "MICE", mice)
    # A count of steps, where the demo has a time, so that a busy machine trains as far.
    short = {"epochs": 1, "steps_per_epoch": 60, "batch_size": 4}
    monkeypatch.setattr(demo_steps, "SMALL_NETWORK", demo_steps.SMALL_NETWORK | short)

    assert main(["demo", str(out), "--minutes", "10", "--no-tracking"]) == 0

    printed = capsys.readouterr().out
    assert "small U-Net" in printed
    assert f"report: {out / 'report.html'}" in printed
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "The best method is" in page
    assert "small U-Net" in page
    rows = pd.read_csv(out / "metrics.csv")
    errors = rows.groupby("method")["nrmse_noise_free"].mean()
    assert errors[["gaussian", "small_unet"]].max() < errors["low_dose"]
    cohort = read_cohort(out / "cohort")
    network = open_bundle(out / "trained" / "small_unet")
    # One of its two mice, with two low doses, was set aside for validation.
    assert (network.training["cohort_subjects"], network.training["training_images"]) == (2, 2)
    seen = network.trained_on(cohort)
    assert set(cohort.subjects) - set(seen) == set(rows["subject"])
    assert main(["demo", str(out)]) == 1
