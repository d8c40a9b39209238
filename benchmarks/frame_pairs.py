"""Do pairs from ten short frames rank the methods as list-mode pairs do? On three simulated mice.

python benchmarks/frame_pairs.py WORK
"""

import json
import sys
from pathlib import Path

import pandas as pd

import lowpet
from lowpet_data.cohort import read_cohort, write_cohort
from lowpet_data.formats import read_volume

METHODS = ["gaussian", "anisotropic_diffusion", "runet_25d", "anydose"]
SHORT_TRAINING = {"epochs": 1, "steps_per_epoch": 30, "batch_size": 4}


def scan_mice(work: Path) -> None:
    """Each mouse as list mode and as ten frames, with no mask or truth beside either."""
    lowpet.simulate(work / "list mode", subjects=3, counts=20e6, beds=1, seed=7101)
    for description in sorted(work.glob("list mode/*/subject.json")):
        mouse, keys = description.parent, json.loads(description.read_text())
        description.write_text(json.dumps(keys | dict.fromkeys(["mask", "lesions", "noise_free"])))
        seconds = read_volume(mouse / keys["noise_free"]).frames[0].duration_s
        image = work / "frames" / f"{mouse.name}.nii"
        lowpet.reconstruct(mouse, image, frames=[f"10x{seconds / 10:g}"])


def errors(work: Path, route: str) -> dict[tuple[str, str], pd.Series]:
    """Of the shipped methods on all mice, and with one fine-tuned on two mice, on the third."""
    out = work / f"from {route}"
    lowpet.prepare(work / route, out / "all", realizations=2)
    cohort = read_cohort(out / "all")
    (out / "two").mkdir()
    write_cohort(cohort.subset(cohort.subjects[:2]).scans, out / "two")
    tuning = {"init": "anydose", "overlay": SHORT_TRAINING, "tracking": False}
    lowpet.train("anydose", out / "two", out / "tuned", **tuning)
    found = {}
    for name, methods in {"3 mice": METHODS, "third mouse": ["anydose", out / "tuned"]}.items():
        study = lowpet.compare(out / "all", out / name, methods=methods, tracking=False)
        found[name, route] = pd.DataFrame(study["methods"]).set_index("method")["nrmse_corrected"]
    return found


def main() -> None:
    work = Path(sys.argv[1])
    scan_mice(work)
    table = pd.DataFrame(errors(work, "frames") | errors(work, "list mode")).sort_index(axis=1)
    print(table.sort_values(table.columns[0]).round(4).to_string(na_rep=""))


if __name__ == "__main__":
    main()
