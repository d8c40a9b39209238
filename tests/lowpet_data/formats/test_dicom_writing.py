import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.formats import describe, read_volume, write_volume
from lowpet_data.volume import STANDARD_DEVIATION, Gate
from support.dicom import enhanced, item, pet_slices, save
from support.volumes import scan


def written(volume, folder, **options):
    return [
        pydicom.dcmread(file) for file in sorted(write_volume(volume, folder, **options).iterdir())
    ]


@pytest.mark.parametrize("pack", [list, enhanced])
def test_the_output_is_a_derived_series_of_the_same_study(tmp_path, pack):
    source = pack(pet_slices(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Zoë"))
    volume = read_volume(save(source, tmp_path / "in"))
    slices = written(volume.derived(volume.data / 3, "denoised with gaussian"), tmp_path / "out")
    for index, dataset in enumerate(slices):
        assert (dataset.StudyInstanceUID, dataset.FrameOfReferenceUID) == ("1.2.3", "1.2.3.5")
        assert dataset.SeriesInstanceUID == slices[0].SeriesInstanceUID != "1.2.3.4"
        assert dataset.file_meta.MediaStorageSOPInstanceUID == dataset.SOPInstanceUID
        assert dataset.PatientName == "Müller^Zoë"
        assert dataset.ImageType[0] == "DERIVED"
        assert dataset.DerivationDescription == "lowpet: denoised with gaussian"
        assert dataset.ImagePositionPatient == [-10, -20, 3 * index]
    assert len({dataset.SOPInstanceUID for dataset in [*slices, *source]}) == 4 + len(source)


def test_text_inside_a_sequence_keeps_its_letters(tmp_path):
    source = pet_slices(SpecificCharacterSet="ISO_IR 192", drug={"Radiopharmaceutical": "Глюкоза"})
    for dataset in source:
        dataset["RadiopharmaceuticalInformationSequence"].is_undefined_length = True
    last = written(read_volume(save(source, tmp_path / "in")), tmp_path / "out")[-1]
    assert last.RadiopharmaceuticalInformationSequence[0].Radiopharmaceutical == "Глюкоза"


def test_a_viewers_formula_gives_the_same_suv(tmp_path):
    volume = replace(scan(), units="kBq/mL")
    first = written(volume, tmp_path / "out.dcm")[0]
    drug = first.RadiopharmaceuticalInformationSequence[0]
    started = pydicom.valuerep.DT(first.SeriesDate + first.SeriesTime)
    delay_s = (started - pydicom.valuerep.DT(drug.RadiopharmaceuticalStartDateTime)).total_seconds()
    decayed_bq = drug.RadionuclideTotalDose * 2 ** (-delay_s / drug.RadionuclideHalfLife)
    suv = first.pixel_array * first.RescaleSlope * 1000 * first.PatientWeight / decayed_bq
    expected = volume.data[..., 0].T * 1000 * 25 / (7.4e6 * 2 ** (-3600 / 6586.2))
    assert (first.Units, first.DecayCorrection) == ("BQML", "START")
    np.testing.assert_allclose(suv, expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize(("out", "units"), [("out.dcm", "Bq/mL"), ("out.nii", "kBq/mL")])
def test_convert_reports_the_units_that_it_wrote(tmp_path, out, units):
    source = write_volume(replace(scan(), units="kBq/mL"), tmp_path / "in.nii")
    result = lowpet.convert(source, tmp_path / out)
    assert result["units"] == read_volume(result["output"]).units == units


def test_a_hot_bladder_is_not_clipped_and_costs_other_slices_nothing(tmp_path):
    volume = scan()
    volume.data[2, 2, 0] = 4e9
    back = read_volume(write_volume(volume, tmp_path / "out.dcm"))
    assert back.data.max() == pytest.approx(4e9, rel=1e-4)
    np.testing.assert_allclose(back.data[..., 1:], volume.data[..., 1:], atol=3)


def test_overwriting_leaves_no_old_slice_and_keeps_other_files(tmp_path):
    out = write_volume(scan((3, 4, 6)), tmp_path / "out.dcm")
    (out / "notes.txt").write_text("mine")
    assert read_volume(write_volume(scan(), out, overwrite=True)).data.shape == (5, 4, 3)
    assert (out / "notes.txt").read_text() == "mine"


def test_nan_becomes_zero_with_a_warning(tmp_path, caplog):
    volume = scan()
    volume.data[0, 0, 0] = np.nan
    assert read_volume(write_volume(volume, tmp_path / "out.dcm")).data[0, 0, 0] == 0
    assert "NaN" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"modality": "CT"}, "only PET"), ({"affine": np.triu(np.ones((4, 4)))}, "sheared")],
)
def test_what_dicom_cannot_hold_is_refused_and_leaves_nothing(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        write_volume(replace(scan(), **changes), tmp_path / "out.dcm")
    assert not list(tmp_path.iterdir())


def gated_slices():
    slices = []
    for gate in range(3):
        timing = {"TriggerTime": 300 * gate, "FrameTime": 290 + gate, "IntervalsAcquired": gate}
        slices += pet_slices(SeriesType=["GATED", "IMAGE"], RescaleSlope=gate + 1, **timing)
    for number, dataset in enumerate(slices):
        dataset.SpecificCharacterSet, dataset.ImageComments = "ISO_IR 192", f"Срез {number}"
        if number != 5:
            dataset.private_block(0x0009, "vendor", create=True).add_new(0xA6, "SL", number)
    return slices


def test_each_slice_keeps_its_own_gate_and_private_elements(tmp_path):
    source = gated_slices()
    slices = written(read_volume(save(source[::-1], tmp_path / "in")), tmp_path / "out")
    for theirs, ours in zip(source, slices, strict=True):
        for key in ("TriggerTime", "FrameTime", "IntervalsAcquired", "ImageComments", 0x000910A6):
            assert ours.get(key) == theirs.get(key)
        assert ours.SeriesType[0] == "GATED"


@pytest.mark.parametrize("ending", [".nii", ".img", ".hv", ".dcm"])
def test_gates_stay_gates_through_any_format(tmp_path, ending):
    volume = read_volume(save(gated_slices(), tmp_path / "in"))
    assert volume.gates == (Gate(0, 290), Gate(300, 291), Gate(600, 292))
    between = read_volume(write_volume(volume, tmp_path / f"between{ending}"))
    assert describe(between)["gate_trigger_ms"] == [0, 300, 600]
    last = written(between, tmp_path / "out.dcm")[-1]
    assert (last.SeriesType[0], last.TriggerTime, last.FrameTime) == ("GATED", 600, 292)
    assert (last.pixel_array * last.RescaleSlope).max() == pytest.approx(180)


def test_a_series_whose_files_are_gone_is_still_written(tmp_path):
    volume = read_volume(save(gated_slices(), tmp_path / "in"))
    shutil.rmtree(tmp_path / "in")
    last = written(volume, tmp_path / "out")[-1]
    assert (last.StudyInstanceUID, last.TriggerTime) == ("1.2.3", 600)


def test_an_enhanced_file_s_animal_and_anonymity_are_kept(tmp_path):
    kept = {
        "AnatomicalOrientationType": "QUADRUPED",
        "PatientSpeciesDescription": "Mus musculus",
        "PatientPosition": "HFP",
        "PatientIdentityRemoved": "YES",
        "ClinicalTrialSubjectID": "7",
    }
    strain = {
        "StrainCodeSequence": [item(CodeMeaning="Mäuse")],
        "SpecificCharacterSet": "ISO_IR 100",
    }
    volume = read_volume(save(enhanced(pet_slices(**kept, **strain)), tmp_path / "in"))
    last = written(volume, tmp_path / "out")[-1]
    assert {key: last.get(key) for key in kept} == kept
    assert last.StrainCodeSequence[0].CodeMeaning == "Mäuse"


def test_an_uncertainty_map_is_plainly_a_series_of_its_own(tmp_path):
    source = pet_slices(SeriesNumber=3, SeriesDescription="PET WB Corrected, TOF and PSF, 3i 21s")
    volume = read_volume(save(source, tmp_path / "in"))
    step = "denoised by lowpet 0.2.0 anydose, weights sha256:0123456789ab"
    denoised = volume.derived(volume.data, step)
    image = written(denoised, tmp_path / "image")[0]
    deviation = written(denoised.derived(volume.data, STANDARD_DEVIATION), tmp_path / "sd")[0]
    for key in ("SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "ImageType"):
        assert deviation.get(key) != image.get(key)
    assert deviation.SeriesDescription.startswith("Uncertainty")
    assert "denoised" in image.SeriesDescription
    assert image.DerivationDescription == step
