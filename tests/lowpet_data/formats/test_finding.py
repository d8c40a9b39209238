import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import find_scans, output_name, output_path, read_volume, write_volume
from support.dicom import pet_slices, save
from support.volumes import scan


def test_each_scan_is_found_once_with_the_broken_and_without_the_strays(tmp_path):
    for name in ("a/x.nii.gz", "a/y.img", "a/b/z.hv", ".hidden/x.nii", "a/cut.nii.gz"):
        write_volume(scan(frames=2), tmp_path / name)
    save(pet_slices(), tmp_path / "series")
    (tmp_path / "a/cut.nii.gz").write_bytes(b"\x1f\x8b\x08")
    (tmp_path / "a/lone.img").write_bytes(bytes(50))
    (tmp_path / "a/notes.txt").write_text("mouse 3 moved")
    (tmp_path / "a/._x.nii.gz").write_text("resource fork")
    (tmp_path / "a/sino.hs").write_text(
        "!INTERFILE:=\nmatrix size[2]:=9\nmatrix axis label[2]:=view"
    )
    (tmp_path / "a/loop").symlink_to(tmp_path)
    found = [str(path.relative_to(tmp_path)) for path in find_scans(tmp_path)]
    assert found == [
        "a/cut.nii.gz",
        "a/lone.img",
        "a/x.nii.gz",
        "a/y.img.hdr",
        "a/b/z.hv",
        "series",
    ]
    with pytest.raises(InputError, match="holds 6 scans"):
        read_volume(tmp_path)


@pytest.mark.parametrize(
    ("source", "out", "expected"),
    [
        ("in.nii", "out", "out.nii"),
        ("in.nii.gz", "day_0.5", "day_0.5.nii.gz"),
        ("in.nii", "out.IMG", "out.IMG.hdr"),
        ("in.nii", "out.dcm", "out.dcm"),
        ("in.nii", "folder", "folder/in.nii"),
        ("in.img", "out", "out.img.hdr"),
        ("in.h33", "out", "out.h33"),
        ("in.dcm", "1.2.840", "1.2.840"),
        ("in.dcm", "out.hv", "out.hv"),
    ],
)
def test_the_ending_picks_the_format_or_the_input_does(tmp_path, source, out, expected):
    write_volume(scan(), tmp_path / source)
    (tmp_path / "folder").mkdir()
    assert output_path(tmp_path / source, tmp_path / out) == tmp_path / expected


def test_a_format_that_is_only_read_goes_to_nifti(tmp_path):
    source = tmp_path / "old.img"
    nib.AnalyzeImage(np.ones((2, 3, 4), np.float32), np.eye(4)).to_filename(source)
    assert output_path(source, tmp_path / "out") == tmp_path / "out.nii.gz"
    assert output_name(source) == "old.nii.gz"
    with pytest.raises(InputError, match=r"does not write \.hdr"):
        output_path(source, tmp_path / "out.hdr")


def test_reading_nifti_does_not_import_pydicom(tmp_path):
    path = write_volume(scan(), tmp_path / "in.nii")
    code = (
        "import sys; from lowpet_data.formats import read_volume; read_volume(sys.argv[1]);"
        "sys.exit('lowpet_data.formats.dicom' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == 0
