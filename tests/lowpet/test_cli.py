import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lowpet
from lowpet.cli import main
from lowpet.cli.arguments import parse_arguments
from lowpet.cli.printing import as_text, plain
from lowpet.commands import SUMMARIES
from lowpet_data.errors import InputError


def example(
    first: Path | str,
    *,
    share: float = 0.2,
    shares: Sequence[float] = (),
    count: int = 1,
    units: Literal["suv", "bqml"] | None = None,
    tracking: bool = True,
    overwrite: bool = False,
): ...


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("a --share 20%", {"share": 0.2}),
        ("a --share=1/4", {"share": 0.25}),
        ("a --shares 0.1,0.2", {"shares": (0.1, 0.2)}),
        ("a --shares 0.1 0.2 --count 3", {"shares": (0.1, 0.2), "count": 3}),
        ("a --shares [0.1,0.2]", {"shares": (0.1, 0.2)}),
        ("--shares 0.1,0.2 a", {"shares": (0.1, 0.2)}),
        ("--overwrite a", {"overwrite": True}),
        ("a --no-tracking --units SUV", {"tracking": False, "units": "suv"}),
    ],
)
def test_values_follow_the_annotations(words, expected):
    assert parse_arguments(example, words.split()) == {"first": Path("a"), **expected}


@given(st.sampled_from(["2024_01", "1e5", "007", "True", "[a]", "a,b", "a#b", "$x", "None", "a b"]))
def test_a_path_is_never_taken_for_anything_else(name):
    assert parse_arguments(example, [name]) == {"first": Path(name)}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "missing argument"),
        ("a b", "unexpected argument: b"),
        ("a --shar 1", "did you mean '--share'"),
        ("a --no-traking", "did you mean '--no-tracking'"),
        ("a --seed 3", "--seed: see --help"),
        ("a --share", "needs a value"),
        ("a --share nan", "takes a number"),
        ("a --count 1.5", "whole number"),
        ("a --units kg", "suv, bqml"),
    ],
)
def test_a_mistake_is_named(words, cause):
    with pytest.raises(InputError, match=cause):
        parse_arguments(example, words.split())


def test_unknown_command_suggests_the_nearest(capsys):
    assert main(["denoize"]) == 1
    assert "did you mean 'denoise'" in capsys.readouterr().err


def test_help_is_also_a_word(capsys):
    assert main(["help", "denoise"]) == main(["help"]) == 0
    assert capsys.readouterr().out.count("usage: lowpet ") == 2


def test_a_type_checker_sees_every_command():
    source = Path(lowpet.__file__).read_text()
    assert [name for name in SUMMARIES if f"import {name} as {name}" not in source] == []


def test_a_zipped_bundle_is_to_be_unzipped(tmp_path, capsys):
    (tmp_path / "tuned.zip").touch()
    assert main(["denoise", "a.nii", "b.nii", "--method", str(tmp_path / "tuned.zip")]) == 1
    assert "unzip it" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from lowpet.cli import main\n"
        f"assert not any(main([name, '--help']) for name in {list(SUMMARIES)})\n"
        "assert not {'numpy', 'torch', 'monai', 'mlflow'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("usage: lowpet") == len(SUMMARIES)


def test_results_print_as_tables_and_as_strict_json(capsys):
    result = plain({"rows": [{"a": 1 / 3, "b": Path("x")}], "psnr": float("inf"), "failures": []})
    assert as_text(result) == "rows:\n  a        b\n  0.33333  x\npsnr: -"
    assert as_text({"bq_ml": [99468.2, 105620.7]}) == "bq_ml: 99468, 105621"
    assert main(["info", "--json"]) == 0
    assert "anydose" in [row["name"] for row in json.loads(capsys.readouterr().out)["methods"]]
