"""Folders as studies have them: PACS exports, BIDS data sets, and trees with masks and results."""

import hashlib
import io
import json
import shutil
import sys
from dataclasses import replace
from importlib import metadata

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK
from bidsschematools.schema import load_schema
from bidsschematools.validator import validate_bids
from jsonschema import validate
from pydicom import uid
from scipy import ndimage

import lowpet
from lowpet.bundles import open_bundle
from lowpet.cli import main
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.formats.dicom import series as dicom_series
from lowpet_data.volume import Volume
from support.cohorts import AFFINE, noisy_blobs
from support.dicom import pet_slices, save, stored_ramp
from support.folders import contents, names, plant

PET = noisy_blobs(shape=(12, 12, 8))[0]
SIDECAR = {
    **{"Manufacturer": "Siemens", "ManufacturersModelName": "Inveon", "Units": "kBq/mL"},
    **{"TracerName": "FDG", "TracerRadionuclide": "F18", "ModeOfAdministration": "bolus"},
    **{"InjectedRadioactivity": 7.4, "InjectedRadioactivityUnits": "MBq"},
    **{"InjectedMass": "n/a", "InjectedMassUnits": "n/a"},
    **{"SpecificRadioactivity": "n/a", "SpecificRadioactivityUnits": "n/a"},
    **{"TimeZero": "10:00:00", "ScanStart": 0, "InjectionStart": 0},
    **{"FrameTimesStart": [0], "FrameDuration": [600], "AcquisitionMode": "list mode"},
    **{"ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0},
    **{"ReconMethodName": "OSEM", "ReconMethodParameterLabels": ["none"]},
    **{"ReconFilterType": "none", "AttenuationCorrection": "CT"},
}


def gaussian(source, out, **options):
    return lowpet.denoise(source, out, method="gaussian", **options)


def save_nifti(data, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(data, AFFINE).to_filename(file)


def add_series(folder, number, description, **elements):
    """Its voxels are `number` times a ramp."""
    named = {"SeriesNumber": number, "SeriesDescription": description}
    series_uid = uid.generate_uid()
    slices = pet_slices(RescaleSlope=number, SeriesInstanceUID=series_uid, **named, **elements)
    return save(slices, folder, prefix=f"{series_uid}.")


@pytest.fixture
def export(tmp_path):
    folder = tmp_path / "export"
    add_series(folder, 2, "CT AC", Modality="CT", SOPClassUID=uid.CTImageStorage)
    add_series(folder, 3, "PET NAC", CorrectedImage=["DECY"])
    add_series(folder, 4, "PET AC")
    add_series(folder, 5, "../PET AC late")
    add_series(folder, 6, "Dose", Modality="OT", SOPClassUID=uid.SecondaryCaptureImageStorage)
    return add_series(folder, 7, "Spin", ImageType=["DERIVED", "SECONDARY", "MIP"])


def level(series):
    return round(read_volume(series).data.mean() / stored_ramp().mean())


def test_each_corrected_series_of_a_flat_export_gets_a_folder(export, tmp_path, capsys):
    out = tmp_path / "out"
    assert main(["denoise", str(export), str(out), "--method", "gaussian", "--json"]) == 0
    skipped = json.loads(capsys.readouterr().out)["skipped"]
    assert {name: level(out / name) for name in names(out)} == {
        "series_4_PET_AC": 4,
        "series_5_PET_AC_late": 5,
    }
    header = pydicom.dcmread(next((out / "series_4_PET_AC").glob("*.dcm")))
    assert header.SeriesDescription == "PET AC denoised by lowpet gaussian"
    causes = ("'CT AC': CT", "'PET NAC': not corrected", "'Dose': DICOM OT", "'Spin': a projection")
    assert all(cause in line for cause, line in zip(causes, skipped, strict=True))


@pytest.mark.parametrize(("wanted", "number"), [(3, 3), ("pet  ac", 4), ("late", 5), ("04", 4)])
def test_series_picks_by_number_or_description(export, tmp_path, wanted, number):
    (output,) = gaussian(export, tmp_path / "out.nii", series=wanted)["outputs"]
    assert level(output) == number


@pytest.mark.parametrize(
    ("wanted", "cause"), [("9", "no series.*3 'PET NAC'"), ("PET", "several"), ("2", "CT, not PET")]
)
def test_a_series_that_cannot_be_picked_is_refused(export, tmp_path, wanted, cause):
    with pytest.raises(InputError, match=cause):
        gaussian(export, tmp_path / "out", series=wanted)


def test_convert_and_info_pick_a_series_too(export, tmp_path):
    assert level(lowpet.convert(export, tmp_path / "nac.nii", series="nac")["output"]) == 3
    assert level(lowpet.convert(export, tmp_path / "ac", series=4)["output"]) == 4
    assert lowpet.info(export, series=2)["modality"] == "CT"
    with pytest.raises(InputError, match="--series picks from a folder"):
        lowpet.info(tmp_path / "nac.nii", series=3)
    add_series(export / "second patient", 4, "PET AC")
    with pytest.raises(InputError, match="matches 2 series"):
        lowpet.info(export, series=4)


def test_info_lists_the_series(export):
    rows = lowpet.info(export)["series"]
    listed = [(r["number"], r["modality"], r["attenuation_corrected"], r["files"]) for r in rows]
    assert listed[:3] == [(2, "CT", None, 4), (3, "PT", False, 4), (4, "PT", True, 4)]
    assert level(rows[1]["file"]) == 3


def test_series_of_one_name_stay_apart_and_each_header_is_read_twice(tmp_path, monkeypatch):
    for _ in range(5):
        add_series(tmp_path / "export", 1, "PET")
    read, read_header = [], dicom_series.read_header
    monkeypatch.setattr(dicom_series, "read_header", lambda f: read.append(f) or read_header(f))
    outputs = gaussian(tmp_path / "export", tmp_path / "out")["outputs"]
    assert len(read) < 3 * 20
    assert len({pydicom.dcmread(min(out.iterdir())).SeriesInstanceUID for out in outputs}) == 5


def test_a_study_with_no_corrected_series_is_denoised(tmp_path):
    for name in "ab":
        add_series(tmp_path / "mice" / name, 1, "PET", CorrectedImage=["DECY"])
    assert len(gaussian(tmp_path / "mice", tmp_path / "out")["outputs"]) == 2


@pytest.fixture
def dataset(tmp_path):
    root = tmp_path / "bids"
    for name in (
        "sub-01/pet/sub-01_pet.nii.gz",
        "sub-01/anat/sub-01_T1w.nii.gz",
        "sub-02/ses-a/pet/sub-02_ses-a_trc-FDG_run-1_pet.nii",
        "derivatives/smooth/sub-01/pet/sub-01_desc-smooth_pet.nii.gz",
    ):
        save_nifti(PET.data, root / name)
    files = {
        "dataset_description.json": {"Name": "Mice", "BIDSVersion": "1.10.0"},
        "pet.json": SIDECAR,
        "sub-01/pet/sub-01_pet.json": {"Units": "Bq/mL"},
    }
    plant(root, {name: json.dumps(fields).encode() for name, fields in files.items()})
    return root


def test_a_bids_data_set_gives_a_derivative_that_the_schema_accepts(dataset):
    out = dataset / "derivatives" / "lowpet"
    for overwrite in (False, True):
        result = lowpet.denoise(dataset, out, uncertainty=True, overwrite=overwrite)
    assert [file.name for file in result["outputs"]] == [
        "sub-01_desc-denoised_pet.nii.gz",
        "sub-01_desc-denoisedSD_pet.nii.gz",
        "sub-02_ses-a_trc-FDG_run-1_desc-denoised_pet.nii",
        "sub-02_ses-a_trc-FDG_run-1_desc-denoisedSD_pet.nii",
    ]
    assert (len(result["skipped"]), result["failures"]) == (6, [])
    assert [read_volume(file).units for file in result["outputs"][::2]] == ["Bq/mL", "kBq/mL"]
    checked = validate_bids(str(out))
    assert (len(checked["match_listing"]), checked["path_tracking"]) == (9, [])

    schema = load_schema()
    description = json.loads((out / "dataset_description.json").read_bytes())
    sidecar = json.loads(result["outputs"][2].with_suffix(".json").read_bytes())
    for key, value in (description | sidecar).items():
        validate(value, schema.objects.metadata[key].to_dict())
    assert description["DatasetType"] == "derivative"
    assert sidecar.items() > SIDECAR.items()
    assert "denoised by lowpet anydose" in sidecar["Description"]
    _, link, source = sidecar["Sources"][0].split(":")
    assert (out / description["DatasetLinks"][link] / source).is_file()


def test_subjects_join_one_derivative_of_one_method(dataset, tmp_path):
    out = tmp_path / "out"
    gaussian(dataset / "sub-01", out)
    with pytest.raises(InputError, match=r"dataset_description\.json already exists"):
        gaussian(dataset / "sub-02", out, strength=0.5)
    gaussian(dataset / "sub-02" / "ses-a", out)
    assert names(out) == ["dataset_description.json", "sub-01", "sub-02"]
    assert names(out / "sub-02") == ["ses-a"]


def test_only_pet_is_denoised_and_every_other_image_is_listed(tmp_path):
    tree, generator = tmp_path / "tree", np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(np.pad(np.ones((12, 12, 12)), 10), 4)
    labels = np.zeros(PET.data.shape, np.int16)
    labels[1:6, 1:6, 1:6], labels[7:11, 2:9, 2:6], labels[2:4, 8:10, 2:4] = 1, 2, 17
    scans = {
        "counts.nii": generator.poisson(0.5 * (labels > 0)).astype(np.uint8),
        "masked_pet.nii": PET.data * (labels > 0),
        "phantom.nii": np.float32(1000 * labels),
        "rounded.nii": np.rint(8 * smooth).astype(np.uint8),
    }
    others = {
        "a.nii": labels,
        "b.nii": np.float32(PET.data > PET.data.mean()),
        "ct.nii": np.where(labels, 40, -1000).astype(np.int16),
        "liver_seg.nii": generator.integers(0, 3, labels.shape, np.uint8),
    }
    for name, data in (scans | others).items():
        save_nifti(data, tree / name)
    gaussian(tree / "counts.nii", tree / "earlier.nii")
    plant(tree, {"brain.mnc": b"CDF\x01", "notes.txt": b"mouse 3 moved"})
    plant(tmp_path / "out", {"a.nii": b"my copy of the labels"})
    result = gaussian(tree, tmp_path / "out")
    assert ([file.name for file in result["outputs"]], result["failures"]) == (list(scans), [])
    skipped = [line.removeprefix(f"{tree}/").split(":")[0] for line in result["skipped"]]
    assert skipped == sorted([*others, "brain.mnc", "earlier.nii"])
    for named in ("a.nii", "earlier.nii"):
        assert gaussian(tree / named, tmp_path / named)["outputs"] == [tmp_path / named]


def test_an_mr_is_known_by_its_name_or_sidecar_but_a_pet_is_not_taken_for_one(tmp_path):
    tree, whole = tmp_path / "tree", np.rint(1000 * PET.data).clip(0).astype(np.int32)
    scans = {"av45_T1w.nii": PET.data, "Mr_Smith.nii": whole, "mouse_t1.nii": whole}
    scans |= {"pet_mr.nii": whole, "raclopride_to_MR.nii": whole, "hybrid.nii": whole}
    others = {"rat3_MPRAGE.nii": whole, "sub-01_T2w.nii": PET.data, "head.nii": PET.data}
    others |= {"T1.nii": whole, "t2_tse_cor_5.nii": whole}
    for name, data in (scans | others).items():
        save_nifti(data, tree / name)
    magnet = b'{"MagneticFieldStrength": 3'
    plant(tree, {"head.json": magnet + b', "EchoTime": 0.003}', "hybrid.json": magnet + b"}"})
    result = gaussian(tree, tmp_path / "out")
    assert {file.name for file in result["outputs"]} == set(scans)
    assert [": MR, " in line for line in result["skipped"]] == [True] * len(others)


def test_uncorrected_pet_is_denoised_if_it_shares_its_folder_with_ct_alone(tmp_path):
    add_series(tmp_path / "pacs", 2, "CT", Modality="CT")
    add_series(tmp_path / "pacs", 3, "PET NAC", CorrectedImage=["DECY"])
    result = gaussian(tmp_path / "pacs", tmp_path / "out")
    assert [path.name for path in result["outputs"]] == ["series_3_PET_NAC"]


def test_a_folder_with_nothing_to_denoise_is_an_error(tmp_path):
    save_nifti(np.uint8(PET.data > PET.data.mean()), tmp_path / "tree/body.nii")
    with pytest.raises(InputError, match=r"no PET scan to denoise:\n.*body\.nii: a mask"):
        gaussian(tmp_path / "tree", tmp_path / "out")
    assert names(tmp_path) == ["tree"]


def test_nrrd_and_metaimage_in_a_folder_are_denoised_or_fail(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    for name in ("a.nrrd", "b.mha", "c.mhd", "d.nhdr"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(PET.data.T), tree / name)
    plant(tree, {"cut.nrrd": (tree / "a.nrrd").read_bytes()[:-99], "junk.mha": b"junk"})
    result = gaussian(tree, tmp_path / "out")
    assert names(tmp_path / "out") == [f"{name}.nii.gz" for name in "abcd"]
    assert len(result["failures"]) == 2


def test_an_output_that_ends_in_a_slash_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_volume(PET, "x.nii")
    assert main(["denoise", "x.nii", "new.v2/", "--method", "gaussian"]) == 0
    assert names(tmp_path / "new.v2") == ["x.nii"]


@pytest.mark.parametrize("source", ["tree", "tree/x.nii"])
@pytest.mark.parametrize("name", ["x.nii", "x.json", "x_qc.png"])
def test_a_users_file_of_a_results_name_is_not_replaced(tmp_path, source, name):
    write_volume(PET, tmp_path / "tree/x.nii")
    mine = (tmp_path / "tree/x.nii").read_bytes() if name == "x.nii" else b'{"Units": "mine"}'
    plant(tmp_path / "out", {name: mine})
    with pytest.raises(InputError, match=f"{name} would be replaced"):
        gaussian(tmp_path / source, tmp_path / "out", qc=True, overwrite=True)
    assert contents(tmp_path / "out") == {name: mine}


def test_results_that_no_ledger_lists_are_known_by_their_history(tmp_path):
    earlier = replace(PET, data=0 * PET.data, history=("denoised by lowpet anydose",))
    for name in ("a.hv", "b.nii", "c.dcm"):
        write_volume(PET, tmp_path / "tree" / name)
        write_volume(earlier, tmp_path / "out" / name)
    plant(tmp_path / "out", {"c_qc.png": b"Software: Matplotlib"})
    outputs = gaussian(tmp_path / "tree", tmp_path / "out", qc=True, overwrite=True)["outputs"]
    assert [read_volume(file).data.any() for file in outputs[::2]] == [True] * 3


def test_a_result_names_the_version_the_bundle_and_its_weights(tmp_path):
    bundle = shutil.copytree(open_bundle("runet_2d").folder, tmp_path / "Müller's")
    scan = write_volume(Volume(PET.data, AFFINE), tmp_path / "x.nii")
    (step,) = read_volume(lowpet.denoise(scan, tmp_path / "y", method=bundle)["outputs"][0]).history
    digest = hashlib.sha256((bundle / "models/model.pt").read_bytes()).hexdigest()[:16]
    assert lowpet.__version__ == metadata.version("lowpet")
    assert step.endswith(f"[lowpet {lowpet.__version__}, bundle Müller's, weights sha256:{digest}]")


@pytest.mark.parametrize(("encoding", "name"), [("ascii", "Łódź"), ("utf-8", "caf\udce9")])
def test_a_result_prints_on_a_terminal_that_lacks_its_letters(
    tmp_path, monkeypatch, encoding, name
):
    scan = write_volume(PET, tmp_path / "x.nii")
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), encoding))
    assert main(["denoise", str(scan), str(tmp_path / name), "--method", "gaussian"]) == 0
    terminal.seek(0)
    assert ascii(name).strip("'") + ".nii" in terminal.read()
