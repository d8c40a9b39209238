import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lowpet
from lowpet.cli import main
from lowpet_data.cohort import read_cohort
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.listmode import PROMPT_BIT, TIME_TAG, Shares, open_listmode
from lowpet_data.phantoms import PHANTOMS
from lowpet_data.reconstruction import Acquisition, Bed
from lowpet_data.scanners import Description
from lowpet_data.simulation import SimulationPlan, draw_doses, simulate_cohort
from lowpet_data.volume import BQ_PER_ML, Volume

SMALL = {
    "rings": 10,
    "ring_pitch_mm": 4,
    "crystals_per_ring": 96,
    "diameter_mm": 110,
    "fwhm_mm": 3.6,
}
SCANNER = Description(**SMALL).scanner("small")


@pytest.fixture(scope="module")
def scanner_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("scanner") / "small.json"
    path.write_text(json.dumps(SMALL))
    return path


def scanned(phantom, **changes):
    plan = SimulationPlan(phantoms=[phantom], changes={"scanner": SCANNER, "beds": 1, **changes})
    ((subject, protocol),) = plan.scans()
    return subject.scan(protocol)


def test_counts_randoms_and_decay_are_as_asked():
    _, expected = scanned("cylinder", beds=2, counts=1e6, randoms_fraction=0.2)
    first, second = (bed.prompts[0].sum() for bed in expected.acquisition.beds)
    assert first + second == pytest.approx(1e6, rel=1e-4)
    assert second / first == pytest.approx(2 ** (-600 / 6586.2), rel=0.01)
    assert expected.acquisition.beds[0].delayeds[0].sum() == pytest.approx(0.2 * first, rel=1e-4)


def test_a_line_through_a_cylinder_counts_what_the_formula_says():
    _, expected = scanned("cylinder", scatter_fraction=0, randoms_fraction=0, efficiency_spread=0)
    central = expected.acquisition.beds[0].prompts[0][:, 5, SCANNER.radial_bins // 2].mean()
    rate = np.log(2) / 6586.2
    bq_per_ml = 11e6 / 64 * np.exp(-rate * 3000)
    decays = bq_per_ml * (1 - np.exp(-rate * 600)) / rate
    formula = decays * 30 * np.exp(-0.0096 * 30) / expected.corrections.calibration
    assert central == pytest.approx(formula, rel=0.02)


def test_scatter_takes_its_share_and_reaches_beyond_the_body():
    clean, scattered = (
        scanned("cylinder", scatter_fraction=share, randoms_fraction=0)[1] for share in (0, 0.25)
    )
    ratio = clean.corrections.calibration / scattered.corrections.calibration
    assert ratio == pytest.approx(0.75, rel=1e-3)
    outside = np.abs(SCANNER.line_offset_mm[0]) > 25
    assert clean.acquisition.beds[0].prompts[0][..., outside].max() == 0
    assert scattered.acquisition.beds[0].prompts[0][..., outside].min() > 0


def test_a_cylinder_with_every_effect_reconstructs_to_its_activity():
    phantom, expected = scanned("cylinder", beds=2)
    (image,) = expected.reconstruct(expected.acquisition)
    x, y, _ = expected.protocol.grid.axes_mm
    slices = image.data[np.hypot(x[:, None], y) < 9].mean(axis=0)[2:-2]
    assert image.units == BQ_PER_ML
    np.testing.assert_allclose(slices, phantom.activity.max(), rtol=0.03)


@pytest.mark.parametrize("mean", [0.5, 3000])
def test_low_doses_are_disjoint_poisson_parts_of_the_full_dose(mean):
    sinogram = np.full(SCANNER.sinogram_shape, mean, np.float32)
    expected = Acquisition(SCANNER, (Bed([sinogram], None, 60),))
    doses = draw_doses(expected, [Shares(0.2, 5), Shares(0.3, 1)], np.random.default_rng(0))
    full, *fifths, other = (each.ravel().astype(int) for each in doses.beds[0].prompts)
    np.testing.assert_array_equal(sum(fifths), full)
    assert (other <= full).all()
    assert abs(np.corrcoef(fifths[0], fifths[1])[0, 1]) < 0.01
    for counts, fraction in zip((full, *fifths, other), doses.fractions, strict=True):
        assert (counts.mean(), counts.var()) == pytest.approx([fraction * mean] * 2, rel=0.03)


@given(st.sampled_from(sorted(PHANTOMS)), st.integers(0, 10**6))
def test_every_varied_protocol_fits_its_phantom_and_spans_the_doses(phantom, seed):
    ((subject, protocol),) = SimulationPlan(phantoms=[phantom], seed=seed, varied=True).scans()
    assert protocol.scanner.field_of_view_mm > max(subject.design.size_mm[:2])
    assert protocol.settings.subsets <= protocol.scanner.views
    assert 36 <= protocol.grid.shape[2] <= 64
    assert protocol.fractions[0] < 0.021 < 0.24 < protocol.fractions[-1] <= 0.7


def test_a_cohort_scatters_around_its_noise_free_image(tmp_path, scanner_file):
    table = simulate_cohort(
        tmp_path / "c",
        scanner=scanner_file,
        counts=4e6,
        beds=2,
        fractions=[0.25],
        changes={"margin_mm": 6},
    )
    pairs = read_cohort(table).pairs()
    assert [pair.low.realization for pair in pairs] == [1, 2, 3, 4]
    assert sum(pair.low.counts for pair in pairs) == pairs[0].full.counts
    scan = pairs[0].low
    inside, clean = read_volume(scan.mask).data > 0, read_volume(scan.noise_free)
    low, full = ((read_volume(s.image).data - clean.data)[inside] for s in (scan, pairs[0].full))
    assert abs(low.mean()) < 0.02 * clean.data[inside].mean()
    assert low.std() / full.std() == pytest.approx(2, rel=0.15)
    truth = read_volume(scan.image.with_name("truth.nii"))
    np.testing.assert_array_equal(truth.affine, clean.affine)
    assert np.corrcoef(truth.data[inside], clean.data[inside])[0, 1] > 0.9
    lesions = read_volume(scan.lesions).data > 0
    assert clean.data[lesions & inside].mean() > 1.5 * clean.data[inside].mean()


def test_subjects_depend_on_the_seed_and_not_on_the_workers(tmp_path, scanner_file):
    def images(name, **options):
        common = {"scanner": scanner_file, "beds": 1, "subjects": 2, "realizations": 1}
        cohort = read_cohort(simulate_cohort(tmp_path / name, **common, **options))
        return {pair.low.subject: read_volume(pair.low.image).data for pair in cohort.pairs()}

    serial, parallel, other = images("a"), images("b", workers=2), images("c", seed=1)
    assert list(serial) == list(parallel) == ["mouse-0-001", "mouse-0-002"]
    assert not serial.keys() & other.keys()
    for name, image in serial.items():
        np.testing.assert_allclose(parallel[name], image, atol=1e-3 * image.max())
        assert all(np.corrcoef(image.ravel(), each.ravel())[0, 1] < 0.9 for each in other.values())


def test_a_varied_subject_records_its_settings(tmp_path):
    assert (
        main(
            [
                "simulate",
                str(tmp_path / "v"),
                "--cohort",
                "--varied",
                "--seed",
                "5",
                "--fractions",
                "0.1",
            ]
        )
        == 0
    )
    (pair,) = read_cohort(tmp_path / "v").pairs()
    record = json.loads(pair.low.image.with_name("simulation.json").read_text())
    assert read_volume(pair.low.image).spacing_mm == pytest.approx(record["voxel_mm"])
    assert pair.low.counts == pytest.approx(0.1 * record["counts"], rel=0.01)


def test_list_mode_prepares_to_its_noise_free_image(tmp_path, scanner_file):
    raw = tmp_path / "raw #1"
    result = lowpet.simulate(raw, scanner=str(scanner_file), beds=2, counts=4e6)
    assert result["subjects"][0]["prompts"] == pytest.approx(4e6, rel=0.002)
    scan = open_listmode(raw / "mouse-0-001" / "bed1.l")
    words = np.concatenate([chunk.copy() for _, chunk in scan.chunks()])
    tags = np.flatnonzero(words >> 31)
    np.testing.assert_array_equal(words[tags], TIME_TAG + np.arange(600_000))
    early, late = (part[part >> 30 == 1] - PROMPT_BIT for part in np.split(words, [tags[300_000]]))
    assert len(late) / len(early) == pytest.approx(2 ** (-300 / 6586.2), rel=0.005)
    assert late.mean() == pytest.approx(early.mean(), rel=0.005)

    lowpet.prepare(raw, tmp_path / "cohort", realizations=1)
    (pair,) = read_cohort(tmp_path / "cohort").pairs()
    image, clean = (read_volume(path).data for path in (pair.full.image, pair.full.noise_free))
    for ours, theirs in zip(np.array_split(image, 2, 2), np.array_split(clean, 2, 2), strict=True):
        assert ours.sum() == pytest.approx(theirs.sum(), rel=0.01)
    assert np.corrcoef(image.ravel(), clean.ravel())[0, 1] > 0.99


def test_a_users_image_comes_back_in_its_own_units(tmp_path, scanner_file):
    data = np.pad(np.full((24, 24, 24), 7000, np.float32), 4)
    path = write_volume(Volume(data, np.eye(4), BQ_PER_ML), tmp_path / "cube.nii")
    unscattered = {"scatter_fraction": 0, "correct_scatter": False}
    simulate_cohort(tmp_path / "c", phantoms=[path], scanner=scanner_file, changes=unscattered)
    image = read_volume(read_cohort(tmp_path / "c").scans[0].noise_free)
    assert image.data.sum() * np.prod(image.spacing_mm) == pytest.approx(data.sum(), rel=0.03)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--phantom hamster", "neither an image nor a phantom"),
        ("--phantom torso --scanner xtrim", "does not fit"),
        ("--phantom mouse,rat --subjects 1", "as many --subjects"),
        ("--subjects 0", "--subjects runs from"),
        ("--seed=-1", "negative"),
        ("--counts 1e15", "--counts runs from"),
        ("--beds 0", "--beds runs from"),
        ("--tracer tea", "--tracer takes"),
        ("--workers 0", "--workers"),
        ("--scanner nothing", "unknown scanner"),
        ("--varied", "need --cohort"),
        ("--cohort --varied --scanner mmr", "leave out --scanner"),
        ("--cohort --realizations 6", "cannot be disjoint"),
        ("--cohort --fractions 1.5", "a fraction lies between"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing(tmp_path, capsys, options, cause):
    assert main(["simulate", str(tmp_path / "out"), *options.split()]) == 1
    assert cause in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_overwriting_replaces_the_subjects_and_keeps_other_files(tmp_path, scanner_file):
    (tmp_path / "notes.txt").write_text("mine")
    # So many beds that some see nothing.
    options = {"phantom": "nu4", "scanner": str(scanner_file), "beds": 6, "counts": 1e3}
    lowpet.simulate(tmp_path, overwrite=True, seed=7, **options)
    lowpet.simulate(tmp_path, overwrite=True, **options)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["notes.txt", "nu4-0-001"]
