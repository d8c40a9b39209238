"""The guard that every format's SUV passes."""

from dataclasses import replace

import numpy as np
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import describe, read_volume, write_volume
from lowpet_data.suv import in_units
from lowpet_data.volume import BQ_PER_ML, SUV, Frame, Injection, Volume

MOUSE = Injection(8e6, 6586.2, 6586.2, 0.025, "F-18")


def mouse(share=1.0, **changes):
    """25 mL that hold this share of the injection, of which half has decayed."""
    data = np.full((5, 5, 1), share * 4e6 / 25, np.float32)
    injection = replace(MOUSE, **changes)
    return Volume(data, np.diag([10.0, 10, 10, 1]), BQ_PER_ML, (Frame(0, 600),), injection)


@pytest.mark.parametrize(
    ("ending", "field"),
    [
        (".nii", "InjectedRadioactivity"),
        (".dcm", "RadionuclideTotalDose"),
        (".img", "dose_units"),
        (".hv", "tracer activity"),
    ],
)
def test_an_image_holds_no_more_than_was_injected(tmp_path, ending, field):
    whole, twice = (
        describe(read_volume(write_volume(mouse(share), tmp_path / f"{share}{ending}")))
        for share in (1, 2)
    )
    assert whole["suv_max"] == pytest.approx(1, rel=1e-3)
    assert "suv_max" not in twice
    assert "2 times the activity" in twice["suv"]
    assert field in twice["suv"]


def test_frames_are_not_added_up_and_nan_hides_nothing():
    volume = mouse()
    frames = replace(volume, data=np.stack([volume.data] * 3, -1), frames=())
    assert in_units(frames, SUV).data.max() == pytest.approx(1)
    frames.data[..., 2] *= 2
    frames.data[0, 0, 0] = np.nan
    with pytest.raises(InputError, match="times the activity"):
        in_units(frames, SUV)


def test_bq_per_ml_that_is_called_suv_is_refused():
    with pytest.raises(InputError, match=r"times the activity.* units"):
        in_units(replace(mouse(weight_kg=None), units=SUV), SUV)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"weight_kg": 70_000}, "body weight"),
        ({"activity_bq": 8e12}, "injected activity"),
        ({"half_life_s": 109.77, "delay_s": 60}, "correct the half-life"),
        ({"delay_s": -700}, "after its scan's start"),
        ({"delay_s": 20 * 3600}, "half-lives"),
    ],
)
def test_an_implausible_value_is_named(changes, named):
    with pytest.raises(InputError, match=named):
        in_units(mouse(1e-6, **changes), SUV)


def test_a_sealed_source_may_be_a_year_old():
    source = mouse(half_life_s=2.341e7, delay_s=2.341e7, isotope="Ge-68")
    assert in_units(source, SUV).data.max() == pytest.approx(1)
