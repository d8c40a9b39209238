"""One study with awkward names, seen as a browser, a spreadsheet and MLflow see it."""

import csv
import os
import re
import shutil
import subprocess
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lowpet
from lowpet.bundles import open_bundle
from lowpet.report import style, views
from lowpet.study.previews import Previewer
from lowpet_data.volume import Volume
from support.studies import changed_cohort, gaussian_bundle

NAMES = {"blob0": "<b>=1+1", "blob1": "=1+1", "blob2": "007"}
METHOD = "$x^ <i>#" + "_a_very_long_name" * 4
# Runs in the test's copy of the page, whose own policy forbids scripts. A phone is 390 px wide.
PROBE = """<style>html { width: 390px }</style><script>onload = () => document.title = `drawn ${
    [...document.images].filter(image => image.naturalWidth > 300).length}, cut ${
    [...document.querySelectorAll("body, td, th")].filter(
        each => each.scrollWidth > each.clientWidth).length}`</script>"""


@pytest.fixture(scope="module")
def study(tiny_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    cohort = changed_cohort(tiny_cohort, folder / "cohort", lambda s: {"subject": NAMES[s.subject]})
    method = gaussian_bundle(folder / METHOD, 0.7)
    return lowpet.compare(
        cohort, folder / "out", methods=[method], max_error=0.3, max_lesion_bias=0.3
    )


def test_the_page_opens_with_the_answer_and_needs_no_network(study):
    page = study["report"].read_text(encoding="utf-8")
    opening = " ".join(page[: page.index("<table")].split())
    assert "The best method is <strong>$x^ &lt;i&gt;#_a_very" in opening
    assert "down to <strong>20%</strong> of the dose" in opening
    assert f"cohort/cohort.csv</strong>, compared on {date.today()}" in opening
    assert open_bundle(study["report"].parents[1] / METHOD).checksum in page
    assert set(re.findall(r'(?:href|src|srcset)="(#|\w+:)', page)) == {"#", "data:"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chromium_draws_every_figure_and_keeps_names_as_text(study, tmp_path):
    page = tmp_path / "report.html"
    page.write_bytes(PROBE.encode() + study["report"].read_bytes())
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--window-size=500,900", "--no-first-run"]
    flags += [*(f"--disable-{feature}" for feature in quiet)]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    saved = list(study["report"].with_name("figures").glob("*.png"))
    assert f"<title>drawn {len(saved)}, cut 0</title>" in dom
    assert len(saved) == 8
    assert "&lt;b&gt;=1+1</td>" in dom
    assert not re.search("<[bi]>", dom)


@pytest.mark.parametrize("sheet", ["metrics", "lesions", "noise_bins"])
def test_names_stay_text_in_a_spreadsheet(study, sheet):
    _, *lines = study["metrics"].with_stem(sheet).read_text(encoding="utf-8").splitlines()
    rows = csv.reader(re.sub(",(True|False)", "", line) for line in lines)
    assert {row[0] for row in rows} == {"<b>=1+1", "'=1+1", "007"}
    assert lines[-1].startswith('"007",0.2,1,')


def test_mlflow_has_a_child_per_method_with_the_same_metrics_and_no_subject(study, store):
    parent = store.get_run(study["mlflow_run"])
    children = store.search_runs(
        parent.info.experiment_id, f"tags.mlflow.parentRunId = '{parent.info.run_id}'"
    )
    means = pd.read_csv(study["metrics"]).groupby("method")["nrmse"].mean().to_dict()
    logged = {run.info.run_name: run.data.metrics["nrmse"] for run in children}
    assert logged == pytest.approx(means, rel=1e-5)
    assert len({frozenset(run.data.metrics) for run in children}) == 1
    for run in children:
        assert [file.path for file in store.list_artifacts(run.info.run_id)] == ["images_20pct.png"]
    assert parent.info.run_name == "compare out"
    logged = Path(store.download_artifacts(parent.info.run_id, ""))
    assert set(pd.read_csv(logged / "metrics.csv")["subject"]) == {1, 2, 3}
    assert "The best method is" in (logged / "report.html").read_text(encoding="utf-8")
    for file in [*logged.glob("*.csv"), logged / "report.html"]:
        assert "=1+1" not in file.read_text(encoding="utf-8")


def test_the_folds_trainings_sit_under_their_study(tiny_cohort, tmp_path, store):
    study = lowpet.compare(tiny_cohort, tmp_path / "out", methods=["gaussian"], folds=2)
    experiment = store.get_run(study["mlflow_run"]).info.experiment_id
    search = f"tags.mlflow.parentRunId = '{study['mlflow_run']}' and tags.kind = 'train'"
    runs = {run.info.run_name: run.info.run_id for run in store.search_runs([experiment], search)}
    folds = {n: open_bundle(tmp_path / f"out/folds/fold_{n}/gaussian").training for n in (1, 2)}
    assert runs == {f"train gaussian, fold {n}": each["mlflow_run"] for n, each in folds.items()}


def test_long_names_in_a_legend_leave_the_chart_its_size():
    sizes = []
    for name in ("a", METHOD * 3):
        figure = style.new_figure(3)
        axes = figure.subplots()
        for _ in range(7):
            axes.plot([0, 1], label=style.label(name.replace("$", "")))
        style.add_legend(figure)
        figure.draw_without_rendering()
        sizes.append(axes.get_window_extent().size)
    assert sizes[1] == pytest.approx(sizes[0], rel=0.02)


def test_views_are_upright_and_true_to_aspect_however_the_axes_are_stored():
    body = np.ones((10, 8, 6), np.float32)
    body[-1], body[:, -1], body[:, :, -1] = 2, 3, 4  # right, front, head
    affine = np.diag([1.0, 2.0, 5.0, 1.0])
    stored = np.array([[0, -1, 0, 9], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    volume = Volume(body[::-1].transpose(2, 0, 1), affine @ stored)
    preview = Previewer(volume, volume.data > 0, None).preview(2 * volume.data + 1)
    assert (preview.slope, preview.intercept, preview.r_squared) == pytest.approx((2, 1, 1))
    top_and_left = [
        (view[0, 3], view[3, 0]) for view in (preview.coronal, preview.sagittal, preview.transverse)
    ]
    assert top_and_left == [(9, 5), (9, 7), (7, 5)]
    axes = views.images({"a": preview})[0].axes[0]
    sizes = [np.ptp(np.reshape(image.get_extent(), (2, 2)), axis=1) for image in axes.images]
    assert np.allclose(sizes, [(10, 30), (16, 30), (10, 16)])
    assert axes.get_aspect() == 1
