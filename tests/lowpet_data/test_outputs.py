import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lowpet_data.errors import InputError
from lowpet_data.formats import write_volume
from lowpet_data.outputs import require_new, require_new_folder, staged
from support.folders import contents, names, plant
from support.volumes import scan


def write_pair(header, *, overwrite=False, fail=False):
    with staged(header, overwrite=overwrite) as stand_in:
        stand_in.write_text("header")
        stand_in.with_suffix(".v").write_text("data")
        if fail:
            raise OSError("disk full")


def test_a_failure_leaves_nothing_not_even_a_folder(tmp_path):
    with pytest.raises(OSError, match="disk full"):
        write_pair(tmp_path / "new" / "a.hv", fail=True)
    assert not any(tmp_path.iterdir())


def test_an_existing_companion_stops_the_whole_output(tmp_path):
    (tmp_path / "a.v").write_text("the user's")
    with pytest.raises(InputError, match="already exists"):
        write_pair(tmp_path / "a.hv")
    assert names(tmp_path) == ["a.v"]
    with pytest.raises(InputError, match=r"a\.v would be replaced"):
        write_pair(tmp_path / "a.hv", overwrite=True)
    (tmp_path / "a.hv").touch()
    write_pair(tmp_path / "a.hv", overwrite=True)
    assert (tmp_path / "a.v").read_text() == "data"


def write_folder(out, files, **options):
    with staged(out, overwrite=True, **options) as folder:
        plant(folder, files)


PATHS = st.lists(st.sampled_from("ab"), max_size=2).flatmap(
    lambda folders: st.sampled_from("xyz").map(lambda name: "/".join([*folders, name]))
)


@given(first=st.sets(PATHS, min_size=1), mine=st.sets(PATHS), second=st.sets(PATHS, min_size=1))
@settings(max_examples=60)
def test_overwriting_replaces_all_of_ours_and_nothing_else(tmp_path_factory, first, mine, second):
    top = tmp_path_factory.mktemp("outputs")
    write_folder(top / "made", dict.fromkeys(first, b"old"))
    out = shutil.copytree(top / "made", top / "copy", copy_function=shutil.copyfile)
    # Of the same size as ours, and some in their place.
    plant(out, dict.fromkeys(mine, b"own"))
    before, new = contents(out), dict.fromkeys(second, b"new")
    if mine & second:
        with pytest.raises(InputError, match="would be replaced"):
            write_folder(out, new, stale=["*"])
        assert contents(out) == before
    else:
        write_folder(out, new, stale=["*"])
        assert contents(out) == dict.fromkeys(mine, b"own") | new


def test_another_output_inside_a_folder_is_not_its_own(tmp_path):
    write_folder(tmp_path, {"figures/a.png": b"old", "figures/gone/b.png": b"old"})
    write_folder(tmp_path / "figures/mine", {"c": b"", "lowpet_00001.dcm": b"lowpet"})
    write_folder(tmp_path, {"figures/a.png": b"new"}, stale=["figures"])
    assert names(tmp_path / "figures") == ["a.png", "mine"]
    assert len(list((tmp_path / "figures/mine").iterdir())) == 3


def test_a_link_in_a_files_place_is_the_users(tmp_path):
    write_folder(tmp_path / "out", {"a": b"old"})
    (tmp_path / "out/a").rename(tmp_path / "kept")
    (tmp_path / "out/a").symlink_to(tmp_path / "kept")
    with pytest.raises(InputError, match="would be replaced"):
        write_folder(tmp_path / "out", {"a": b"new"})


def test_a_series_folder_holds_only_slices_and_loses_only_ours(tmp_path):
    series = write_volume(scan((4, 4, 5)), tmp_path / "a.dcm")
    assert len(list(series.iterdir())) == 5
    plant(series, {"lowpet_notes.dcm": b"lowpet", "lowpet_00009.dcm": b"mine"})
    write_volume(scan((4, 4, 2)), series, overwrite=True)
    assert [name[7:-4] for name in names(series)] == ["00001", "00002", "00009", "notes"]


def test_a_released_folder_is_known_by_its_layout(tmp_path):
    study = ("report.html", "metrics.csv", "summary.csv", "figures/gain_20pct.png")
    plant(tmp_path, dict.fromkeys([*study, "figures/fig1.png"], b"old"))
    write_folder(tmp_path, {"report.html": b"new"}, stale=["figures"])
    write_folder(tmp_path, {"metrics.csv": b"new"})
    assert contents(tmp_path) == {
        **dict.fromkeys(["report.html", "metrics.csv"], b"new"),
        **dict.fromkeys(["summary.csv", "figures/fig1.png"], b"old"),
    }
    plant(tmp_path / "mine", {"report.html": b"mine"})
    with pytest.raises(InputError, match=r"report\.html would be replaced"):
        require_new_folder(tmp_path / "mine", overwrite=True, writes=["report.html"])


def test_an_input_is_never_an_output(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "link").symlink_to("a")
    with pytest.raises(InputError, match="also an input"):
        require_new(tmp_path / "link", overwrite=True, inputs=[tmp_path / "a"])
    with pytest.raises(InputError, match="is a file"):
        require_new(tmp_path / "a" / "b", overwrite=False)
