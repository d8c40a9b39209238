"""Time a two-bed mouse of 160 M prompts from list mode to six corrected images.

    python benchmarks/reconstruction_mouse.py FOLDER

The mouse is simulated into FOLDER, unless it is there already. Times include Python's start and
writing the images. Run it twice on a new installation, because the first run compiles the kernels.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def lowpet(*words: object) -> tuple[float, float]:
    """Seconds, and the peak memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "lowpet", *map(str, words)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"lowpet {words[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main(folder: Path) -> None:
    if not folder.exists():
        lowpet("simulate", folder, "--counts", 160e6, "--beds", 2)
    description = next(folder.glob("*/subject.json"))
    with tempfile.TemporaryDirectory() as scratch:
        for file in description.parent.iterdir():
            if file != description:
                Path(scratch, file.name).symlink_to(file)
        given = json.loads(description.read_text())
        print(f"{'attenuation':14}{'seconds':>9}{'GB':>7}")
        for name, keys in {"mu-map": given, "segmentation": given | {"mu_map": None}}.items():
            Path(scratch, description.name).write_text(json.dumps(keys))
            out = Path(scratch, f"{name}.nii.gz")
            seconds, gigabytes = lowpet("reconstruct", scratch, out, "--fraction", 0.2)
            print(f"{name:14}{seconds:9.1f}{gigabytes:7.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
