import contextlib
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowpet_data.errors import InputError
from lowpet_data.projection import Grid
from lowpet_data.scanners import PRESETS, Description, find_preset, load_scanner
from support.scanners import TINY, TINY_KEYS


def map_lines(scanner):
    return [
        f"{ring} {crystal} {x:.4f} {y:.4f} {z:.4f}"
        for ring, z in enumerate(scanner.ring_z_mm)
        for crystal, (x, y) in enumerate(scanner.crystal_xy_mm)
    ]


def test_presets_have_their_published_layouts():
    mmr = find_preset("2008")
    assert mmr.segment_table == (127, 115, 115, 93, 93, 71, 71, 49, 49, 27, 27)
    assert replace(mmr, span=1).sinogram_shape == (252, 4084, 344)
    assert mmr.live[0].sum() == 448
    assert load_scanner("Discovery MI").sinogram_shape[::2] == (272, 415)
    assert PRESETS["xtrim"].sinogram_shape == (120, 576, 77)
    assert Grid.covering(PRESETS["xtrim"]).shape == (130, 130, 47)


@given(st.integers(1, 7), st.sampled_from([1, 3, 5, 15]))
def test_a_plane_holds_ring_pairs_of_one_height_and_one_segment(difference, span):
    scanner = replace(TINY, max_ring_difference=difference, span=span)
    first, second = scanner.ring_pairs
    planes = scanner.plane_of_rings[first, second]
    assert len(planes) == 8 + 2 * sum(8 - step for step in range(1, difference + 1))
    names = np.stack([first + second, np.round((second - first) / span)], axis=1)
    assert len(np.unique(names, axis=0)) == len(set(planes))
    assert len(np.unique(np.c_[names, planes], axis=0)) == len(set(planes))
    assert planes.max() < scanner.planes


def test_efficiency_sinogram_adds_up_the_pairs():
    scanner = replace(TINY, span=3)
    each = np.random.default_rng(0).uniform(0.5, 1.5, scanner.live.shape)
    first, second = scanner.line_crystals[:, 5, 7]
    expected = each[2, first] * each[3, second] + each[3, first] * each[2, second]
    assert scanner.efficiency_sinogram(each)[5, 5, 7] == pytest.approx(expected)


def test_json_with_gaps_between_blocks_of_rings(tmp_path):
    path = tmp_path / "mine.JSON"
    keys = TINY_KEYS | {"rings_per_block": 4, "block_gap_mm": 1.5}
    path.write_text(json.dumps(keys), "utf-8-sig")
    assert np.diff(load_scanner(path).ring_z_mm).tolist() == [-4, -4, -4, -5.5, -4, -4, -4]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ring": 3}, "unknown key 'ring'"),
        ({"rings": 10**9}, "rings must be a whole number from 1 to 2048"),
        ({"rings": "8"}, "rings must be"),
        ({"rings": 2000}, r"2\^24"),
        ({"diameter_mm": float("nan")}, "diameter_mm must be"),
        ({"crystals_per_ring": 97}, "even number"),
        ({"span": 2}, "odd span"),
        ({"flat_blocks": 7}, "divide"),
        ({"gap_every": 1}, "crystals that work"),
        ({"field_of_view_mm": 200}, "inside its ring"),
    ],
)
def test_bad_json_names_its_fault(tmp_path, changes, cause):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps(TINY_KEYS | changes))
    with pytest.raises(InputError, match=f"bad.json.*{cause}"):
        load_scanner(path)


@pytest.mark.parametrize("separator", [" ", "\t", ", ", ";"])
def test_a_crystal_map_gives_back_its_scanner(tmp_path, separator):
    scanner = Description(**TINY_KEYS, flat_blocks=8, rings_per_block=4, block_gap_mm=1).scanner("")
    lines = ["Our scanner", "ring detector x y z", "", *map_lines(scanner)[:0:-1], "# the end"]
    path = tmp_path / "map.txt"
    path.write_text(
        "\r\n".join([*lines, map_lines(scanner)[0]]).replace(" ", separator), "utf-8-sig"
    )
    loaded = load_scanner(path)
    np.testing.assert_allclose(loaded.crystal_xy_mm, scanner.crystal_xy_mm, atol=1e-3)
    np.testing.assert_allclose(loaded.ring_z_mm, scanner.ring_z_mm, atol=1e-3)


def test_crystals_missing_from_a_map_are_gaps(tmp_path):
    lines = [line for line in map_lines(TINY) if line.split()[1] != "9" and line[:4] != "2 5 "]
    (tmp_path / "map").write_text("\n".join(lines))
    assert load_scanner(tmp_path / "map").live.sum() == 8 * 95 - 1


@pytest.mark.parametrize(
    ("last", "cause"),
    [("7 96 1.5", "line 769"), ("0 0 0 60 14", "twice"), ("7 96 0 1 14", "not rings of one size")],
)
def test_bad_crystal_map_names_its_fault(tmp_path, last, cause):
    (tmp_path / "map").write_text("\n".join([*map_lines(TINY), last]))
    with pytest.raises(InputError, match=cause):
        load_scanner(tmp_path / "map")


@pytest.mark.parametrize(
    ("first", "cause"), [("#detector #ring x y z", "order"), ("0 0 n/a 60 14", "line 1")]
)
def test_a_first_line_is_skipped_only_if_it_is_harmless(tmp_path, first, cause):
    (tmp_path / "map").write_text("\n".join([first, *map_lines(TINY)[1:]]))
    with pytest.raises(InputError, match=cause):
        load_scanner(tmp_path / "map")


@given(
    st.dictionaries(
        st.sampled_from(list(Description.__annotations__)),
        st.integers(-1, 12) | st.floats() | st.none() | st.lists(st.integers()),
        max_size=3,
    ),
    st.integers(0, 767),
    st.text("0123456789 .-e#nainf", max_size=30),
)
def test_damaged_files_load_or_are_refused(tmp_path_factory, changes, line, text):
    folder = tmp_path_factory.mktemp("damaged")
    lines = map_lines(TINY)
    lines[line] = text
    (folder / "map.txt").write_text("\n".join(lines))
    (folder / "keys.json").write_text(json.dumps(TINY_KEYS | changes))
    for path in folder.iterdir():
        with contextlib.suppress(InputError):
            assert load_scanner(path).plane_of_rings.max() >= 0
