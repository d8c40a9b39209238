import nibabel as nib
import numpy as np
import pytest
import SimpleITK

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from support.volumes import scan

VOXELS = np.arange(48, dtype="<i2")


@pytest.mark.parametrize("name", ["é.nrrd", "a.nhdr", "a.mha", "a.mhd"])
@pytest.mark.parametrize("frames", [1, 3])
def test_an_oblique_image_is_the_nifti_that_it_was_converted_from(tmp_path, name, frames):
    original = scan(frames=frames, degrees=(10, -20, 35), signs=(1, -1, 1))
    nib.Nifti1Image(original.data, original.affine).to_filename(tmp_path / "a.nii")
    SimpleITK.WriteImage(SimpleITK.ReadImage(tmp_path / "a.nii"), tmp_path / name, True)
    volume = read_volume(tmp_path / name)
    np.testing.assert_array_equal(volume.data, original.data)
    np.testing.assert_allclose(volume.affine, original.affine, atol=1e-4)


def test_a_slicer_sequence_in_ras_and_centimetres(tmp_path):
    header = (
        "NRRD0005\ntype: short\ndimension: 4\nspace: right-anterior-superior\nsizes: 2 2 3 4\n"
        "space directions: none (1,0,0) (0,2,0) (0,0,3)\nkinds: list domain domain domain\n"
        'space units: "cm" "cm" "cm"\nendian: little\nencoding: raw\nspace origin: (4,5,6)\n\n'
    )
    (tmp_path / "a.seq.nrrd").write_bytes(header.encode() + VOXELS.tobytes())
    volume = read_volume(tmp_path / "a.seq.nrrd")
    np.testing.assert_array_equal(volume.frame(1), VOXELS[1::2].reshape((2, 3, 4), order="F"))
    np.testing.assert_allclose(volume.affine @ (1, 1, 1, 1), (50, 70, 90, 1))


def test_a_metaimage_is_scaled_and_is_read_by_its_data_file(tmp_path):
    (tmp_path / "a.mhd").write_text(
        "ObjectType = Image\nNDims = 3\nDimSize = 4 3 4\nElementType = MET_SHORT\n"
        "Modality = MET_MOD_CT\nElementToIntensityFunctionSlope = 0.5\nElementDataFile = v.raw\n"
    )
    with pytest.raises(InputError, match=r"v\.raw is missing"):
        read_volume(tmp_path / "a.mhd")
    VOXELS.tofile(tmp_path / "v.raw")
    volume = read_volume(tmp_path / "v.raw")
    assert (volume.data.max(), volume.modality) == (23.5, "CT")
