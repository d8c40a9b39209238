import csv
import json
import shutil
from dataclasses import replace

import distributed
import numpy as np
import pytest

import lowpet
from lowpet.cli import main
from lowpet_data.cohort import check_images, read_cohort
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.noise_levels import picture
from lowpet_data.preparation.images import Task
from lowpet_data.simulation import simulate_listmode
from support.folders import contents, names

SCANNER = {"rings": 6, "ring_pitch_mm": 4, "crystals_per_ring": 64, "diameter_mm": 90}
FIRST, SECOND = "=1+1 #a", "007"


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    (folder / "tiny.json").write_text(json.dumps(SCANNER))
    plan = {"phantoms": ["cylinder"], "subjects": 2, "beds": 2, "counts": 4e5}
    names = simulate_listmode(
        folder / "raw", scanner=folder / "tiny.json", changes={"bed_s": 1}, **plan
    )
    for old, new in zip(names, (FIRST, SECOND), strict=True):
        (folder / "raw" / old).rename(folder / "raw" / new)
    return folder / "raw"


@pytest.fixture
def raw(simulated, tmp_path):
    return shutil.copytree(simulated, tmp_path / "raw")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def ran(monkeypatch):
    """The subjects that were reconstructed. Drawing is slow, so there is no picture."""
    names, run = [], Task.run
    monkeypatch.setattr(Task, "run", lambda task: names.append(task.subject.name) or run(task))
    monkeypatch.setattr(picture, "draw_samples", lambda *_, **__: None)
    return names


def edit(folder, **changes):
    path = folder / "subject.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_cohort_in_true_units_with_its_patch_index(raw, out):
    edit(raw / SECOND, weight_kg=0.031)
    result = lowpet.prepare(raw, out, fractions=(0.25, 0.5), realizations=2)
    cohort = read_cohort(result["cohort"])
    check_images(cohort)
    assert cohort.subjects == [SECOND, FIRST]
    full, *lower = cohort.subset([SECOND]).scans
    assert [(s.fraction, s.realization) for s in lower] == [
        (0.5, 1),
        (0.5, 2),
        (0.25, 1),
        (0.25, 2),
    ]
    assert lower[0].counts + lower[1].counts == full.counts
    truth = read_volume(raw / SECOND / "truth.nii.gz").data
    for path in (full.image, lower[-1].image, full.noise_free):
        assert read_volume(path).data[..., 2:-2].sum() == pytest.approx(
            truth[..., 2:-2].sum(), rel=0.1
        )
    assert read_volume(full.image).injection.weight_kg == pytest.approx(0.031)
    with (out / "patches.csv").open() as file:
        listed = {(out / row["image"]).resolve() for row in csv.DictReader(file)}
    assert listed == {pair.low.image for pair in cohort.pairs()}
    assert result["noise_bins"].read_bytes().startswith(b"\x89PNG")


def test_a_realisation_is_the_image_of_what_decimate_writes(raw, out, tmp_path, ran):
    shutil.rmtree(raw / FIRST)
    lowpet.prepare(raw, out, realizations=2, seed=3)
    for bed in ("bed1", "bed2"):
        lowpet.decimate(raw / SECOND / f"{bed}.l", raw / SECOND, seed=3, overwrite=True)
    edit(raw / SECOND, beds=["bed1_r2.l", "bed2_r2.l.hdr"])
    alone = lowpet.reconstruct(raw / SECOND, tmp_path / "alone.nii")["image"]
    together = out / SECOND / "f0.2_r2.nii"
    np.testing.assert_allclose(
        read_volume(alone).data, read_volume(together).data, rtol=1e-4, atol=1
    )


def test_an_interrupted_run_resumes_even_after_the_raw_data_moved(raw, out, ran, monkeypatch):
    run = Task.run

    def interrupted(task):
        if ran:
            raise KeyboardInterrupt
        return run(task)

    with monkeypatch.context() as patch:
        patch.setattr(Task, "run", interrupted)
        assert main(["prepare", str(raw), str(out)]) == 130
    assert not (out / "cohort.csv").exists()
    (out / ".x.partial-left").mkdir()
    result = lowpet.prepare(raw.rename(raw.with_name("moved")), out)
    assert (ran, result["already_done"], result["images"]) == ([SECOND, FIRST], 1, 12)
    assert not list(out.glob(".*partial*"))
    (out / FIRST / "f0.2_r3.nii").unlink()
    lowpet.prepare(raw.with_name("moved"), out)
    assert ran == [SECOND, FIRST, FIRST]


def test_settings_and_inputs_are_never_mixed(raw, out, ran):
    lowpet.prepare(raw, out, realizations=2)
    with pytest.raises(InputError, match="prepared with iterations 5, not 2"):
        lowpet.prepare(raw, out, realizations=2, iterations=2)
    edit(raw / FIRST, calibration=5)
    with pytest.raises(InputError, match="prepared from other files"):
        lowpet.prepare(raw, out, realizations=2)
    (out / FIRST / "notes.txt").write_text("mine")
    lowpet.prepare(raw, out, realizations=1, iterations=2, overwrite=True)
    # The noise-free image was made with five iterations, so it goes too.
    kept = "anatomy.nii f0.2_r1.nii full.nii lesions.nii mask.nii notes.txt prepared.json"
    assert names(out / FIRST) == kept.split()


def typed_into(table, edit_row, delimiter=",", encoding="utf-8", more=()):
    """Save the table as a spreadsheet would, after `edit_row` has changed or dropped each row."""
    with table.open(newline="") as file:
        rows = [*filter(None, map(edit_row, csv.DictReader(file))), *more]
    with table.open("w", newline="", encoding=encoding) as file:
        file.write("Mice of 2024\r\n")
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), (";", "utf-8-sig")])
def test_adding_a_subject_keeps_all_that_was_typed(raw, out, ran, delimiter, encoding):
    table = lowpet.prepare(raw / SECOND, out, realizations=2)["cohort"]
    own = {"note": 'Müller: "moved",\ntwice; 1,5', "lesions": "drawn/007.nii"}
    by_hand = [{"subject": "rat", "fraction": "100%", "image": "rat/full.dcm"}]
    typed_into(
        table,
        lambda row: row["realization"] != "2" and {"group": "=A1", **row, **own},
        delimiter,
        encoding,
        by_hand,
    )
    typed = table.read_bytes()
    for _ in range(2):
        lowpet.prepare(raw, out, realizations=2)
        assert table.read_bytes().startswith(typed)
        scans = read_cohort(table).scans
        assert [scan.subject for scan in scans] == [SECOND] * 2 + ["rat"] + [FIRST] * 3
        assert scans[-1].lesions == out / FIRST / "lesions.nii"


def test_redoing_subjects_renews_their_rows_around_what_was_typed(raw, out, ran):
    table = lowpet.prepare(raw / SECOND, out, realizations=2)["cohort"]
    drawn = {"lesions": "drawn.nii", "note": "only here"}
    typed_into(table, lambda row: row | {"subject": "Mouse 7", "lesions": "", "note": "kept"}
               | (drawn if row["realization"] == "2" else {}))  # fmt: skip
    typed = table.read_bytes()
    options = {"fractions": (0.2, 0.5), "realizations": 1, "seed": 1, "iterations": 2}
    lowpet.prepare(raw / SECOND, out, overwrite=True, **options)
    fresh = read_cohort(lowpet.prepare(raw / SECOND, out.with_name("fresh"), **options)["cohort"])
    scans = read_cohort(table).scans
    assert {s.fraction: s.counts for s in scans} == {s.fraction: s.counts for s in fresh.scans}
    assert {(s.subject, s.lesions.name, s.noise_free) for s in scans} == {
        ("Mouse 7", "drawn.nii", None)
    }
    assert table.read_text().count("kept") == 2
    assert (out / "cohort_before_1.csv").read_bytes() == typed


def test_a_stopped_overwrite_leaves_the_old_cohort_whole_and_resumes(raw, out, ran, monkeypatch):
    lowpet.prepare(raw, out, realizations=1)
    before, run = contents(out), Task.run

    def interrupted(task):
        if task.subject.name == FIRST:
            raise KeyboardInterrupt
        return run(task)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Task, "run", interrupted)
        lowpet.prepare(raw, out, realizations=1, seed=1, overwrite=True)
    assert contents(out).items() >= before.items()
    lowpet.prepare(raw, out, realizations=1, seed=1, overwrite=True)
    assert ran == [SECOND, FIRST] * 2
    assert all(
        contents(out)[f"{name}/f0.2_r1.nii"] != before[f"{name}/f0.2_r1.nii"] for name in ran
    )


@pytest.mark.parametrize("released", [False, True])
def test_a_users_image_in_a_subjects_folder_is_never_lost(raw, out, ran, released):
    edit(raw / SECOND, lesions=None)
    lowpet.prepare(raw / SECOND, out, realizations=2)
    for ledger in list(out.rglob(".lowpet-files")) * released:
        ledger.unlink()
    (out / SECOND / "lesions.nii").write_text("drawn")
    lowpet.prepare(raw / SECOND, out, realizations=1, overwrite=True)
    assert not (out / SECOND / "f0.2_r2.nii").exists()
    edit(raw / SECOND, lesions="lesions.nii.gz")
    with pytest.raises(InputError, match=r"lesions\.nii would be replaced"):
        lowpet.prepare(raw / SECOND, out, overwrite=True)
    assert (ran, (out / SECOND / "lesions.nii").read_text()) == ([SECOND] * 2, "drawn")


def test_loose_files_and_bare_folders_are_subjects_but_a_normalisation_is_not(raw, out, ran):
    scanner = shutil.copy(raw / FIRST / "tiny.json", raw)
    for ending in (".l", ".l.hdr"):
        shutil.copy(raw / FIRST / f"bed1{ending}", raw / f"loose{ending}")
        shutil.copy(raw / FIRST / f"bed1{ending}", raw / f"uniform{ending}")
    (raw / FIRST / "subject.json").unlink()
    (raw / "pictures").mkdir()
    edit(raw / SECOND, normalization="../uniform.l")
    lowpet.prepare(raw, out, scanner=scanner, realizations=1)
    assert ran == [SECOND, FIRST, "loose"]


def test_a_mask_on_another_grid_is_resampled(raw, out, ran):
    mask = read_volume(raw / FIRST / "mask.nii.gz")
    mask.data[:9] = 0
    # Mirrored, and with voxels half as wide.
    change = np.diag([-0.5, 1, 1, 1])
    change[0, 3] = len(mask.data) - 0.75
    finer = replace(mask, data=mask.data.repeat(2, 0)[::-1], affine=mask.affine @ change)
    write_volume(finer, raw / FIRST / "mask.nii.gz", overwrite=True)
    lowpet.prepare(raw / FIRST, out, realizations=1)
    np.testing.assert_array_equal(read_volume(out / FIRST / "mask.nii").data, mask.data)


def test_one_subject_s_bad_data_does_not_stop_the_others(raw, out, ran, capsys):
    (raw / SECOND / "mu_map.nii.gz").write_bytes(b"cut off")
    assert main(["prepare", str(raw), str(out), "--realizations", "1"]) == 1
    assert "mu_map.nii.gz" in capsys.readouterr().out
    assert read_cohort(out).subjects == [FIRST]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"wieght_kg": 1}', "did you mean 'weight_kg'"),
        ('{"weight_kg": "1,250"}', "should be a number"),
        ('{"weight_kg": true}', "should be a number"),
        ('{"calibration": NaN}', "should be a number"),
        ('{"mask": "gone.nii"}', "not there"),
        ('{"beds": [3]}', "file's name"),
        ('{"Mu Map": "mu_map.nii.gz", "mu-map": null}', "twice"),
        ("[]", "one JSON object"),
        ("", "not valid JSON"),
        ("{}", "unknown scanner"),
    ],
)
def test_every_bad_description_is_named_before_any_work(raw, out, ran, text, message):
    for name in FIRST, SECOND:
        (raw / name / "subject.json").write_text("\ufeff" + text)
    with pytest.raises(InputError, match=rf"(?s){SECOND}.*{message}.*\n.*#a.*{message}"):
        lowpet.prepare(raw, out)
    assert (ran, out.exists()) == ([], False)


def test_a_bed_without_its_header_and_a_foreign_output_are_refused(raw, out):
    with pytest.raises(InputError, match="already exists"):
        lowpet.prepare(raw / FIRST, raw / SECOND)
    edit(raw / FIRST, beds=None)
    (raw / FIRST / "bed2.l.hdr").unlink()
    with pytest.raises(InputError, match=r"bed2\.l is empty, has no header"):
        lowpet.prepare(raw, out)


def test_a_cluster_makes_the_same_cohort(raw, out, tmp_path, monkeypatch):
    monkeypatch.setattr(picture, "draw_samples", lambda *_, **__: None)
    with distributed.LocalCluster(
        n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        lowpet.prepare(raw, out, realizations=1, scheduler=cluster.scheduler_address)
    lowpet.prepare(raw, tmp_path / "local", realizations=1)
    for name in ("cohort.csv", "patches.csv", f"{FIRST}/f0.2_r1.nii"):
        assert (out / name).read_bytes() == (tmp_path / "local" / name).read_bytes()
