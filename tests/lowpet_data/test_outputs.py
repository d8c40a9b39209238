import pytest

from lowpet_data.errors import InputError
from lowpet_data.outputs import require_new, staged


def names(folder):
    return sorted(entry.name for entry in folder.iterdir())


def write_pair(header, *, overwrite=False, fail=False):
    with staged(header, overwrite=overwrite) as stand_in:
        stand_in.write_text("header")
        stand_in.with_suffix(".v").write_text("data")
        if fail:
            raise OSError("disk full")


def test_a_failure_leaves_nothing_not_even_a_folder(tmp_path):
    with pytest.raises(OSError, match="disk full"):
        write_pair(tmp_path / "new" / "a.hv", fail=True)
    assert names(tmp_path) == []


def test_an_existing_companion_stops_the_whole_output(tmp_path):
    (tmp_path / "a.v").write_text("the user's")
    with pytest.raises(InputError, match="already exists"):
        write_pair(tmp_path / "a.hv")
    assert names(tmp_path) == ["a.v"]
    write_pair(tmp_path / "a.hv", overwrite=True)
    assert (tmp_path / "a.v").read_text() == "data"


def test_overwriting_a_folder_keeps_the_users_other_files(tmp_path):
    for name in ("notes.txt", "slice_9.dcm"):
        (tmp_path / name).touch()
    with staged(tmp_path, overwrite=True, stale=["slice_*.dcm"]) as folder:
        folder.mkdir()
        (folder / "slice_1.dcm").touch()
    assert names(tmp_path) == ["notes.txt", "slice_1.dcm"]


def test_an_input_is_never_an_output(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "link").symlink_to("a")
    with pytest.raises(InputError, match="also an input"):
        require_new(tmp_path / "link", overwrite=True, inputs=[tmp_path / "a"])
    with pytest.raises(InputError, match="is a file"):
        require_new(tmp_path / "a" / "b", overwrite=False)
