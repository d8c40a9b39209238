"""No command changes a file that a user has put into its output folder."""

import json
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.formats import write_volume
from lowpet_data.simulation import simulate_listmode
from support import nema
from support.cohorts import blob_cohort, noisy_blobs
from support.folders import contents, plant

SCANNER = {"rings": 6, "ring_pitch_mm": 4, "crystals_per_ring": 64, "diameter_mm": 90}
SIMULATION = {"phantom": "cylinder", "scanner": "tiny.json", "counts": 1e4, "subjects": 1}
VALIDATION = {"methods": ["gaussian"], "diameters_mm": [3], "contrasts": [2], "tracking": False}
COMMANDS = {
    "denoise": ("denoise", ["scans"], {"method": "gaussian"}),
    "convert": ("convert", ["scans/series.dcm"], {}),
    "simulate": ("simulate", [], SIMULATION),
    "simulate_cohort": ("simulate", [], SIMULATION | {"cohort": True, "realizations": 1}),
    "decimate": ("decimate", ["raw/one/bed1.l"], {"realizations": 2}),
    "prepare": ("prepare", ["raw"], {"realizations": 1}),
    "train": ("train", ["gaussian", "cohort"], {"tracking": False}),
    "compare": ("compare", ["cohort"], {"methods": ["gaussian"], "tracking": False}),
    "validate": ("validate", ["body.nii"], VALIDATION),
    "export": ("export", ["gaussian"], {}),
    "nema": ("nema", ["phantom.nii"], {}),
    "demo": ("demo", [], {}),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "tiny.json").write_text(json.dumps(SCANNER))
    plan = {"phantoms": ["cylinder"], "subjects": 1, "counts": 1e5, "changes": {"bed_s": 1}}
    (name,) = simulate_listmode(folder / "raw", scanner=folder / "tiny.json", **plan)
    (folder / "raw" / name).rename(folder / "raw" / "one")
    blob_cohort(folder / "cohort", subjects=2)
    for name in ("a/x.nii", "y.hv", "series.dcm"):
        write_volume(noisy_blobs(shape=(8, 8, 3))[0], folder / "scans" / name)
    write_volume(nema.scan(nema.nu4, (30, 30, 46), (1.5, 1.5, 1.5)), folder / "phantom.nii")
    write_volume(noisy_blobs()[0], folder / "body.nii")
    return folder


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    """Pictures are blank, and the demo has one step: neither changes how files are replaced."""

    def demonstrate(folder, **_):
        shutil.copytree("cohort", folder / "cohort")
        options = {"methods": ["gaussian"], "tracking": False, "overwrite": True}
        return lowpet.compare(folder / "cohort", folder, **options)

    monkeypatch.setattr("lowpet.commands.demo_steps.demonstrate", demonstrate)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **__: path.touch())


def look_alikes(ours, generator):
    """Files beside, below and named like lowpet's, in each folder that it made."""
    for name in ours:
        stem, dot, ending = name.partition(".") if "/" not in name else name.rpartition(".")
        folder = name.rpartition("/")[0]
        yield generator.choice([f"{stem} (mine){dot}{ending}", f"{name}.bak", f"{stem}9x.{ending}"])
        yield f"{folder}/mine/deep/{generator.randrange(3)}.txt".lstrip("/")
        if folder:
            yield f"{folder} copy/{name.rpartition('/')[2]}.txt"


@pytest.mark.parametrize("case", COMMANDS)
def test_a_rerun_leaves_every_foreign_file_as_it_is(case, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(inputs)
    (name, arguments, options), out = COMMANDS[case], Path(os.path.relpath(tmp_path / "out"))
    generator = random.Random(case)

    def run(**flags):
        if failures := getattr(lowpet, name)(*arguments, out, **options, **flags).get("failures"):
            raise InputError(failures)

    run()
    ours = sorted(contents(out))
    mine = {file: generator.randbytes(20) for file in look_alikes(ours, generator)}
    plant(out, mine)
    with suppress(InputError):
        run()
    assert contents(out).items() >= mine.items()
    run(overwrite=True)
    assert contents(out).items() >= mine.items()
    assert sorted(contents(out).keys() - mine.keys()) == ours

    # As version 0.1.0 left it.
    for ledger in list(out.rglob(".lowpet-files")) * (case not in ("demo", "validate")):
        ledger.unlink()
        ledger.with_name("limits.csv").unlink(missing_ok=True)
    run(overwrite=True)
    assert contents(out).items() >= mine.items()

    plant(out, {generator.choice(ours): b"edited"})
    edited = contents(out)
    with pytest.raises(InputError):
        run(overwrite=True)
    # A refusal that comes after the work keeps it, hidden, for the next run.
    assert {k: v for k, v in contents(out).items() if ".unfinished" not in k} == edited
