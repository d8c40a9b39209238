import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowpet_data.errors import InputError
from lowpet_data.isotopes import isotope_name
from lowpet_data.volume import Volume
from support.volumes import scan


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([-1, 1])] * 3), st.integers(1, 2))
def test_on_grid_of_undoes_any_reordering_of_axes(axes, flips, frames):
    volume = scan(frames=frames, degrees=(10, 20, 30))
    turned = nib.Nifti1Image(volume.data, volume.affine).as_reoriented(np.array([axes, flips]).T)
    back = Volume(turned.get_fdata(), turned.affine).on_grid_of(volume)
    np.testing.assert_array_equal(back.data, volume.data)


@pytest.mark.parametrize(
    "other", [scan((5, 4, 4)), scan(degrees=(0, 0, 5)), scan(signs=(1, -1, 1))]
)
def test_another_grid_is_refused_with_both_described(other):
    with pytest.raises(InputError, match=r"voxels of 0\.8 x 1\.1 x 2\.5 mm.*not on the grid"):
        other.on_grid_of(scan())


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("18F", "F-18"),
        ("^68^Germanium", "Ge-68"),
        ("ga68", "Ga-68"),
        ("^64^Copper", "Cu-64"),
        ("?", ""),
    ],
)
def test_isotope_spellings(text, name):
    assert isotope_name(text) == name
