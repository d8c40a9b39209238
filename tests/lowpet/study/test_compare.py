import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lowpet
from lowpet.bundles import open_bundle
from lowpet.cli import main
from lowpet.metrics import nrmse, score
from lowpet.study import noise_bins
from lowpet.study.plan import make_folds
from lowpet.study.scoring import ScoringJob
from lowpet_data.body import body_mask
from lowpet_data.cohort import read_cohort
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.unfinished import Unfinished
from lowpet_data.volume import Volume
from support.cohorts import AFFINE, blob_cohort, blobs
from support.studies import changed_cohort, gaussian_bundle

pytestmark = pytest.mark.usefixtures("no_pictures")


def compare(cohort, out, methods=("gaussian",), **options):
    result = lowpet.compare(cohort, out, methods=methods, tracking=False, **options)
    return result, pd.read_csv(out / "metrics.csv")


def test_each_row_holds_the_scores_of_its_image(tiny_cohort, tmp_path):
    result, rows = compare(tiny_cohort, tmp_path / "out")
    first = ["subject", "fraction", "realization", "method", "nrmse", "psnr", "ssim", "ncc"]
    assert list(rows)[:8] == first
    assert list(rows["method"]) == ["low_dose", "gaussian"] * 3
    assert result["best"] == "gaussian"
    pair = read_cohort(tiny_cohort).pairs()[-1]
    image = open_bundle("gaussian").denoiser()(read_volume(pair.low.image)).data
    full, truth, mask = (
        read_volume(path).data for path in (pair.full.image, pair.low.noise_free, pair.low.mask)
    )
    assert rows.iloc[-1][first[4:]].to_dict() == pytest.approx(score(image, full, mask), rel=1e-5)
    assert rows.iloc[-1]["nrmse_noise_free"] == pytest.approx(nrmse(image, truth, mask), rel=1e-5)


def test_without_a_noise_free_image_the_ranking_is_still_the_true_one(tmp_path):
    """At half the dose, the full dose prefers the input to a filter that is in truth better."""
    simulated = blob_cohort(tmp_path / "simulated", fraction=0.5)
    bare = {"noise_free": None, "mask": None, "lesions": None, "counts": None}
    real = changed_cohort(simulated, tmp_path / "real", lambda scan: bare)
    methods = [gaussian_bundle(tmp_path / f"sigma{sigma}", sigma) for sigma in (0.45, 0.7)]
    true, _ = compare(simulated, tmp_path / "true", methods)
    found, rows = compare(real, tmp_path / "found", methods)
    assert found["best"] == true["best"] != rows.groupby("method")["nrmse"].mean().idxmin()
    estimates = [method["nrmse_corrected"] for method in found["methods"]]
    assert estimates == pytest.approx([m["nrmse_noise_free"] for m in true["methods"]], rel=0.15)


def test_a_lead_that_may_be_chance_gets_a_caution(tiny_cohort, tmp_path):
    twins = [gaussian_bundle(tmp_path / name, 0.7) for name in "ab"]
    assert "significant" in str(compare(tiny_cohort, tmp_path / "tie", twins)[0]["cautions"])
    assert "significant" not in str(compare(tiny_cohort, tmp_path / "win")[0]["cautions"])


def test_measured_fractions_are_tested_as_one_dose(tiny_cohort, tmp_path):
    measured = {"blob0": 0.1999, "blob1": 0.2001, "blob2": 0.2002}
    cohort = changed_cohort(
        tiny_cohort,
        tmp_path / "c",
        lambda s: {"fraction": measured[s.subject]} if s.realization else {},
    )
    compare(cohort, tmp_path / "out")
    tests = pd.read_csv(tmp_path / "out" / "statistics.csv")
    assert set(zip(tests["fraction"], tests["subjects"], strict=True)) == {(0.2, 3)}


def test_a_bundles_own_evaluation_gives_the_studys_rows(tiny_cohort, tmp_path):
    one = changed_cohort(
        tiny_cohort, tmp_path / "one", lambda s: {} if s.subject == "blob0" else None
    )
    tuned = lowpet.train("gaussian", one, tmp_path / "tuned", tracking=False)["bundle"]
    folders = {"dataset_dir": tiny_cohort, "output_dir": tmp_path / "scores"}
    open_bundle(tuned).build("evaluate", "run", folders)
    own = pd.read_csv(tmp_path / "scores" / "metrics.csv")
    rows = compare(tiny_cohort, tmp_path / "out", [tuned])[1]
    assert list(own["subject"]) == ["blob1", "blob2"]
    assert own.equals(rows[rows["method"] == "tuned"].reset_index(drop=True))


@pytest.mark.parametrize(("lesions", "mask"), [("", ""), ("", "body.nii"), ("spot.nii", "")])
def test_a_bladder_does_not_decide_the_ranking(tmp_path, lesions, mask):
    """A Gaussian mends the body and ruins the bladder, which counts only if it is a lesion."""
    rng, shape = np.random.default_rng(0), (56, 50, 44)
    truth, bladder = blobs(rng, shape)[0], np.zeros(shape, np.uint8)
    bladder[26:30, 23:27, 8:12] = 1
    full = rng.poisson(50 * (truth + 100 * bladder))
    images = {"full": full / 50, "low": rng.binomial(full, 0.2) / 10, "spot": bladder}
    images["body"] = np.uint8(body_mask(images["full"]))
    for name, data in images.items():
        write_volume(Volume(data, AFFINE), tmp_path / f"{name}.nii")
    table = f"subject,fraction,image,lesions,mask\na,1,full.nii,{lesions},{mask}\na,0.2,low.nii"
    (tmp_path / "Cohort.CSV").write_text(table)
    result, rows = compare(tmp_path, tmp_path / "out")
    assert result["best"] == ("low_dose" if lesions else "gaussian")
    assert ("bladder" in str(result["cautions"])) == (not lesions)
    assert rows["nrmse"][0] == pytest.approx(nrmse(images["low"], images["full"]), rel=1e-3)


@given(st.integers(2, 20), st.integers(0, 20), st.integers(0, 99))
def test_folds_score_each_subject_once_and_never_train_on_it(count, extra, seed):
    subjects = [f"s{number}" for number in range(count + extra)]
    folds = make_folds(subjects, count, np.random.default_rng(seed))
    assert sorted(subject for fold in folds for subject in fold.scored) == sorted(subjects)
    assert np.ptp([len(fold.scored) for fold in folds]) <= 1
    for fold in folds:
        assert set(fold.training) == set(subjects) - set(fold.scored)


def test_no_subject_crosses_a_fold(tiny_cohort, tmp_path, monkeypatch):
    fitted_on, fit = [], noise_bins.fit_bins

    def spy(records):
        records = list(records)
        fitted_on.append({record["scan"]["subject"] for record in records})
        return fit(records)

    monkeypatch.setattr(noise_bins, "fit_bins", spy)
    lowpet.train("gaussian", tiny_cohort, tmp_path / "tuned", tracking=False)
    _, rows = compare(tiny_cohort, tmp_path / "out", [tmp_path / "tuned"], folds=3)
    cohort = read_cohort(tiny_cohort)
    for number, scored in rows.groupby("fold")["subject"]:
        others = set(cohort.subjects) - set(scored)
        bundle = open_bundle(tmp_path / "out" / "folds" / f"fold_{number}" / "tuned")
        assert set(bundle.trained_on(cohort)) == fitted_on[number - 1] == others
        assert len(others) == 2


def test_one_subject_under_two_names_cannot_cross_a_fold(tiny_cohort, tmp_path):
    cohort = shutil.copytree(tiny_cohort, tmp_path / "cohort")
    for file in cohort.glob("blob0_*"):
        shutil.copyfile(file, file.with_name(file.name.replace("blob0", "blob1")))
    with pytest.raises(InputError, match="blob0 and blob1 have the same full-dose scan"):
        compare(cohort, tmp_path / "out", folds=3)


def test_a_copy_of_the_full_dose_is_no_low_dose(tiny_cohort, tmp_path):
    cohort = shutil.copytree(tiny_cohort, tmp_path / "cohort")
    shutil.copyfile(cohort / "blob0_full.nii", cohort / "blob0_low.nii")
    with pytest.raises(InputError, match="copy of the full dose"):
        compare(cohort, tmp_path / "out")


def test_subjects_that_trained_a_method_are_left_out(tiny_cohort, tmp_path, caplog):
    renamed = {"blob0": {"subject": "another name"}}
    one = changed_cohort(tiny_cohort, tmp_path / "one", lambda scan: renamed.get(scan.subject))
    tuned = lowpet.train("gaussian", one, tmp_path / "mine" / "gaussian", tracking=False)["bundle"]
    result, rows = compare(tiny_cohort, tmp_path / "out", ["gaussian", tuned])
    assert result["left_out"] == ["blob0"]
    assert set(rows["subject"]) == {"blob1", "blob2"}
    assert "Leaving out blob0: mine_gaussian" in caplog.text
    with pytest.raises(InputError, match=r"every subject .* add --folds"):
        compare(one, tmp_path / "none", [tuned])


def test_a_killed_study_resumes_but_takes_up_nothing_stale(tiny_cohort, tmp_path, monkeypatch):
    method = gaussian_bundle(tmp_path / "method", 0.5)
    ran, run = [], ScoringJob.run

    def run_until_killed(job):
        ran.extend(job.cohort.subjects)
        if len(ran) in (2, 5):
            raise KeyboardInterrupt
        run(job)

    monkeypatch.setattr(ScoringJob, "run", run_until_killed)
    with pytest.raises(KeyboardInterrupt):
        compare(tiny_cohort, tmp_path / "out", [method])
    shutil.rmtree(method)
    gaussian_bundle(method, 0.8)
    with pytest.raises(KeyboardInterrupt):
        compare(tiny_cohort, tmp_path / "out", [method])
    assert not (tmp_path / "out").exists()
    _, resumed = compare(tiny_cohort, tmp_path / "out", [method])
    assert ran == ["blob0", "blob1", "blob0", "blob1", "blob2", "blob2"]
    assert resumed.equals(compare(tiny_cohort, tmp_path / "whole", [method])[1])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["method", "out", "whole"]


def test_two_studies_cannot_share_an_output(tiny_cohort, tmp_path):
    with Unfinished(tmp_path / "out"), pytest.raises(InputError, match="another run"):
        compare(tiny_cohort, tmp_path / "out")


def test_memory_does_not_grow_with_the_cohort(tiny_cohort, tmp_path):
    compare(tiny_cohort, tmp_path / "warm")
    peaks = []
    for subjects in (2, 12):
        cohort = blob_cohort(tmp_path / f"cohort{subjects}", subjects)
        tracemalloc.start()
        compare(cohort, tmp_path / f"out{subjects}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    one_image_each = 10 * (cohort / "blob0_full.nii").stat().st_size
    assert peaks[1] - peaks[0] < one_image_each


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--methods", "gausian"], "unknown method"),
        (["--folds", "1"], "2 or more"),
        (["--folds", "4"], "too few"),
        (["--max-error", "0"], "above 0"),
        (["--max-lost", "2"], "from 0 to 1"),
        (["--max-lesion-bias", "5"], "such as 5%"),
    ],
)
def test_mistakes_are_refused_with_nothing_written(tiny_cohort, tmp_path, capsys, options, cause):
    assert main(["compare", str(tiny_cohort), str(tmp_path / "out"), *options]) == 1
    assert cause in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
