"""Time `anydose` on a mouse, and on a total-body scan with noise in the whole field.

    python benchmarks/anydose_speed.py WORK [CHECKOUT ...] [--mouse-only]

Each CHECKOUT is a folder with another version of lowpet, which is timed in the same run. Inputs are
made once, in the folder WORK. The bundle with bfloat16 is a copy, and a command starts later with
one that is not shipped.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from decimation import measured

HERE = Path(__file__).resolve().parent
MOUSE, NOISE, OUT = "mice-1/mouse0.nii", "noise-1/image.nii", Path("out")
CALLS = """
import statistics, sys, timeit
from lowpet.bundles import open_bundle
from lowpet_data.formats import read_volume
denoiser, scan = open_bundle(sys.argv[2]).denoiser(), read_volume(sys.argv[1])
print(statistics.median(timeit.repeat(lambda: denoiser(scan), number=1, repeat=15)))
"""


def with_bfloat16() -> str:
    folder = shutil.copytree(HERE.parent / "bundles/anydose", "bfloat16", dirs_exist_ok=True)
    config = Path(folder, "configs/inference.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"bfloat16": True}))
    return f"./{folder}"


def use(checkout: Path) -> None:
    os.environ["PYTHONPATH"] = f"{checkout / 'common'}{os.pathsep}{checkout / 'data_prep'}"


def command(scan: str, method: str, repeats: int) -> str:
    words = [sys.executable, "-m", "lowpet", "denoise", scan, OUT / "image.nii", "--method", method]
    runs = [measured(words, OUT) for _ in range(repeats)]
    seconds, cpu_seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
    return f"{seconds:.2f} s ({cpu_seconds:.2f} s of CPU), {megabytes:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("checkouts", type=Path, nargs="*")
    parser.add_argument("--mouse-only", action="store_true")
    options = parser.parse_args()
    others = {str(folder): (folder.resolve(), "anydose") for folder in options.checkouts}
    options.work.mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)
    shutil.rmtree(OUT, ignore_errors=True)
    use(HERE.parent)
    inputs = ["mice-1"] if options.mouse_only else ["mice-1", "noise-1"]
    subprocess.run([sys.executable, HERE / "commands_inputs.py", *inputs], check=True)
    ours = {"float32": (HERE.parent, "anydose"), "bfloat16": (HERE.parent, with_bfloat16())}
    for name, (checkout, method) in (ours | others).items():
        use(checkout)
        seconds = float(subprocess.check_output([sys.executable, "-c", CALLS, MOUSE, method]))
        print(f"{name}\n  a mouse in memory: {seconds:.3f} s", flush=True)
        print(f"  a mouse, as a command: {command(MOUSE, method, 5)}", flush=True)
        if not options.mouse_only:
            print(f"  a total body, as a command: {command(NOISE, method, 1)}", flush=True)


if __name__ == "__main__":
    main()
