"""Interfile images as PMOD, the HRRT, Siemens' e7 tools and STIR write them."""

import numpy as np
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import find_scans, read_volume
from lowpet_data.suv import in_units
from lowpet_data.volume import SUV, Frame

STORED = np.arange(24).reshape(4, 3, 2).T
SUV_PER_BQ_ML = 7e4 / (3.7e8 * 2 ** (-3600 / 6586.2))
LAYOUT = """number format := signed integer
number of bytes per pixel := 2
matrix size [1] := 2
matrix size [2] := 3
matrix size [3] := 4
scaling factor (mm/pixel) [1] := 4
scaling factor (mm/pixel) [2] := 3
scaling factor (mm/pixel) [3] := 2
"""
SIEMENS = """%study date (yyyy:mm:dd):=2021:04:21
%study time (hh:mm:ss GMT-05:00):=11:00:00
%tracer injection date (yyyy:mm:dd):=2021:04:21
%tracer injection time (hh:mm:ss GMT-05:00):=10:00:00
relative time of tracer injection (sec):=0
isotope name:=F-18
tracer activity at time of injection (Bq):=3.7e+008
patient weight (kg):=70
quantification units:=Bq/ml
%decay correction:=start
"""


def image(folder, keys, *, name="scan.v", frames=1, opening="!INTERFILE :=", layout=LAYOUT):
    (folder / name).write_bytes(STORED.T.astype("<i2").tobytes() * frames)
    order = "" if "HRRT" in keys else "imagedata byte order := LITTLEENDIAN\n"
    header = folder / f"{name}.hdr"
    header.write_text(f"{opening}\nname of data file := {name}\n{order}{layout}{keys}")
    return header


def frame_group(number, images, seconds, slope):
    return (
        f"!frame group number := {number}\n!number of images this frame group := {images}\n"
        f"!image duration (sec) := {seconds}\nunits := kBq/cc\n"
        "pause between frame groups (sec) := 5\n"
        f"data rescale slope := {slope}\ndata rescale offset := {number}\n"
    )


@pytest.mark.parametrize("layout", [LAYOUT, LAYOUT.replace("matrix size [3] := 4", "")])
def test_each_frame_group_has_its_own_scale_and_duration(tmp_path, layout):
    keys = "!total number of images := 12\n" + frame_group(1, 4, 30, 0.5) + frame_group(2, 8, 60, 3)
    volume = read_volume(image(tmp_path, keys, frames=3, layout=layout))
    expected = np.stack([STORED / 2 + 1, 3 * STORED + 2, 3 * STORED + 2], -1)
    np.testing.assert_array_equal(volume.data, expected)
    assert volume.units == "kBq/mL"
    assert volume.frames == (Frame(0, 30), Frame(35, 60), Frame(95, 60))


def test_the_hrrt_s_header_opens_without_an_assignment(tmp_path):
    keys = "!originating system := HRRT\nimage duration := 300\nDose type := C-11\n"
    image(tmp_path, keys, name="scan.i", opening="!INTERFILE\r")
    volume = read_volume(tmp_path / "scan.i")
    np.testing.assert_array_equal(volume.data, STORED)
    assert (volume.frames, volume.injection.isotope) == ((Frame(0, 300),), "C-11")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("GMT-05:00):=10:00:00", "GMT+01:00):=16:00:00"),
        ("(Bq):=3.7e+008", "(mCi):=10"),
        ("(kg):=70", "(lb):=154.3236"),
        ("isotope name:=F-18", "radionuclide name[1] := ^18^Fluorine"),
        ("isotope name:=F-18", "radionuclide halflife (sec)[1] := 6586.2"),
    ],
)
def test_zones_and_units_are_read_from_the_keys(tmp_path, old, new):
    volume = read_volume(image(tmp_path, SIEMENS.replace(old, new)))
    np.testing.assert_allclose(in_units(volume, SUV).data, STORED * SUV_PER_BQ_ML, rtol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("injection date (yyyy:mm:dd):=2021:04:21", "x:=", "tracer injection date"),
        ("(kg):=70", "(stone):=11", "patient weight"),
        ("(kg):=70", "(kg):=70,000", "should be a number"),
        ("Bq/ml", "Bq/l", "Bq/l"),
        ("Bq/ml", "g/ml{SUVlbm}", "SUVlbm"),
        (":=start", ":=frame", "decay correction"),
        ("isotope name", "%image slope:=0\nisotope name", "scale factor of 0"),
    ],
)
def test_what_is_not_known_gives_no_suv(tmp_path, old, new, named):
    with pytest.raises(InputError, match=named):
        in_units(read_volume(image(tmp_path, SIEMENS.replace(old, new))), SUV)


def e7_frames(folder, heights=(-700, -702, -704, -706), second=SIEMENS):
    main = "!INTERFILE:=\n%SMS-MI header name space:=image main header\n"
    planes = "".join(f"%image info[{n}]:={{0,{z},-32,-212,0}}\n" for n, z in enumerate(heights, 1))
    for index, keys in enumerate((SIEMENS, second)):
        keys += f"image relative start time (sec):={60 * index}\nimage duration (sec):=60\n"
        keys += f"%image slope:={index + 1}\n%image orientation:={{1,0,0,0,1,0}}\n"
        image(folder, keys + planes, name=f"scan_{index}.v")
        main += f"%data set[{index + 1}]:={{0,scan_{index}.v.hdr,scan_{index}.v}}\n"
    (folder / "scan.mhdr").write_text(main, newline="\r\n")
    return folder / "scan.mhdr"


@pytest.mark.parametrize("bed_direction", [1, -1])
def test_a_main_header_is_one_scan_at_its_planes_place(tmp_path, bed_direction):
    main = e7_frames(tmp_path, (-700, -702, -704, -706)[::bed_direction])
    assert find_scans(tmp_path) == [main]
    volume = read_volume(main)
    np.testing.assert_array_equal(volume.data, np.stack([STORED, 2 * STORED], -1))
    assert volume.affine[:3].tolist() == [[-4, 0, 0, 32], [0, -3, 0, 212], [0, 0, -2, -700]]
    assert volume.frames == (Frame(0, 60), Frame(60, 60))
    assert in_units(volume, SUV).data.max() == pytest.approx(46 * SUV_PER_BQ_ML)


def test_frames_that_are_corrected_to_different_times_have_no_suv(tmp_path):
    main = e7_frames(tmp_path, second=SIEMENS.replace("11:00:00", "11:01:00"))
    with pytest.raises(InputError, match="different times"):
        in_units(read_volume(main), SUV)
