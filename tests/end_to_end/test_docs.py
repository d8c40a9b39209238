"""The manual's examples run, its command lines parse, and its links lead somewhere."""

import inspect
import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import lowpet
from lowpet.bundles import configs
from lowpet.cli import main
from lowpet.cli.arguments import parse_arguments
from lowpet_data.formats import read_volume, write_volume
from support.cohorts import blob_cohort, noisy_blobs

ROOT = Path(__file__).parents[2]
PATTERNS = ("*.md", "docs/*.md", "mlflow/*.md", "bundles/*/docs/*.md")
PAGES = [str(page.relative_to(ROOT)) for pattern in PATTERNS for page in sorted(ROOT.glob(pattern))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
# A training of two small steps, whatever the page asks for.
BRIEF = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 1}
# These start servers or processes, and have tests of their own.
TESTED_ELSEWHERE = ("lowpet dashboard", "torchrun")


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def lines_of(code):
    return code.replace("\\\n", "").splitlines()


@pytest.fixture
def desk(tmp_path, tiny_cohort, monkeypatch):
    """A working directory with the files that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_cohort, "cohort")
    blob_cohort(tmp_path / "other_cohort", subjects=1, seed=1, noise_free=False)
    for name in ("scan.nii.gz", "series.dcm", "scans/a/low.nii", "scans/b/low.hv"):
        write_volume(noisy_blobs(seed=7, shape=(16, 14, 12))[0], name)
    Path("series.dcm").rename("series")
    for name in ("bundles", "mlflow"):
        Path(name).symlink_to(ROOT / name)
    overridden = configs.overridden

    def briefly(config, overrides, file):
        brief = BRIEF if "epochs" in config else {}
        return overridden(config, {**overrides, **brief}, file)

    monkeypatch.setattr(configs, "overridden", briefly)
    return tmp_path


def follow(page, monkeypatch):
    """Do as the page says. A block with a title is a file, or items to replace in one."""
    variables = {}
    for language, title, code in BLOCK.findall(text_of(page)):
        if title and Path(title).exists():
            items = json.loads(Path(title).read_text()) | json.loads(code)
            Path(title).write_text(json.dumps(items))
        elif title:
            Path(title).write_text(code)
        elif language == "python":
            exec(code, {})
        elif language == "sh":
            for line in lines_of(code):
                if not line.startswith(TESTED_ELSEWHERE):
                    line = re.sub(r"\$(\w+)", lambda name: variables[name[1]], line)
                    type_in(shlex.split(line, comments=True), variables, monkeypatch)


def type_in(words, variables, monkeypatch):
    match words:
        case ["lowpet", *arguments]:
            assert main(arguments) == 0, words
        case ["python", "-m", "monai.bundle", *arguments]:
            brief = [f"--{name}={value}" for name, value in BRIEF.items()]
            monkeypatch.setattr(sys, "argv", ["monai.bundle", *arguments, *brief])
            runpy.run_module("monai.bundle", run_name="__main__")
        case ["export", "PYTHONPATH=."]:
            monkeypatch.syspath_prepend(Path.cwd())
        case ["cp", "-r", source, target]:
            shutil.copytree(source, target)
        case ["rm", "-r", folder, file]:
            shutil.rmtree(folder)
            Path(file).unlink()
        case _:
            (assignment,) = words
            variables.update([assignment.split("=")])


@pytest.mark.filterwarnings("ignore:parsing config_file")
@pytest.mark.parametrize(
    ("page", "results"),
    [
        ("docs/denoise.md", "clean_series checked_sd.nii.gz checked_qc.png clean_scans/b/low.hv"),
        ("docs/train.md", "tuned/models/model.pt filter study/report.html small/models/model.pt"),
        ("docs/bundles.md", "denoised/a/low.nii scores/metrics.csv exported/model.onnx"),
        ("docs/reference.md", "clean.nii.gz clean.dcm"),
        ("mlflow/README.md", "tuned/models/training.json"),
    ],
)
def test_a_pages_examples_run(desk, monkeypatch, page, results):
    follow(page, monkeypatch)
    assert [name for name in results.split() if not (desk / name).exists()] == []


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_the_export_pages_model_gives_what_denoise_gives(desk, monkeypatch):
    lowpet.export("anydose", "exported")
    follow("docs/export.md", monkeypatch)
    lowpet.denoise("scan.nii.gz", "own.nii")
    scan, own, onnx = (read_volume(n).data for n in ("scan.nii.gz", "own.nii", "denoised.nii.gz"))
    assert np.linalg.norm(onnx - own) < 1e-3 * np.linalg.norm(scan - own)
    assert (desk / "network.ts").exists()


def test_every_command_line_parses():
    lines = [line.strip() for page in PAGES for line in lines_of(text_of(page))]
    typed = [found for line in lines if (found := re.match(r"(?:\S*/)?lowpet (\w+) (.*)", line))]
    commands = [(found[1], found[2]) for found in typed if found[1] in lowpet.__all__]
    assert len(commands) > 30
    for name, rest in commands:
        words = shlex.split(re.sub(r"\[(--.*?)\]", r"\1", rest), comments=True)
        if "--help" not in words:
            parse_arguments(getattr(lowpet, name), [word for word in words if word != "--json"])


def test_the_reference_has_every_command_and_option():
    rows = re.findall(r"^\| `(\w+)\((.*?)\)` \|(.*?)\|", text_of("docs/reference.md"), re.MULTILINE)
    listed = {name: re.findall(r"\w+", f"{paths} {options}") for name, paths, options in rows}
    signatures = {name: inspect.signature(getattr(lowpet, name)) for name in lowpet.__all__}
    assert listed == {
        name: [option for option in signature.parameters if option != "overwrite"]
        for name, signature in signatures.items()
    }


def anchors(file):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", file.read_text("utf-8")), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_relative_link_resolves():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", BLOCK.sub("", text_of(page))):
            target = (ROOT / page).parent / path if path else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page}: {path}#{anchor}")
    assert broken == []
