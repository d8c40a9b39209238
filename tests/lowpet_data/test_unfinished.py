from contextlib import suppress

import pytest

from lowpet_data.cohort import Scan
from lowpet_data.errors import InputError
from lowpet_data.outputs import require_new
from lowpet_data.unfinished import Unfinished


@pytest.mark.parametrize("exists", [False, True])
def test_a_piece_waits_for_the_same_inputs_and_settings_only(tmp_path, exists):
    out, image = tmp_path / "out", tmp_path / "series" / "slice"
    image.parent.mkdir()
    image.write_text("first")
    if exists:
        out.mkdir()
    scans = [Scan("a", 1, image.parent)]
    with suppress(KeyboardInterrupt), Unfinished(out) as work:
        work.place(scans, {"rate": 1, "steps": 2}).touch()
        raise KeyboardInterrupt
    require_new(out, overwrite=False)
    out.mkdir(exist_ok=True)
    with Unfinished(out) as work:
        assert work.place(scans, {"steps": 2, "rate": 1}).exists()
        assert not work.place(scans, {"rate": 1, "steps": 3}).exists()
        image.write_text("another")
        assert not work.place(scans, {"rate": 1, "steps": 2}).exists()
    assert not list(tmp_path.rglob(".*"))


def test_a_second_run_is_refused_and_a_failure_with_no_work_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match="another run"), Unfinished(tmp_path / "out"):
        Unfinished(tmp_path / "out").__enter__()
    assert not any(tmp_path.iterdir())
