from dataclasses import replace

import numpy as np
import pydicom
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from support.dicom import enhanced, pet_slices, save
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
