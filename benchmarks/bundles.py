"""Score every shipped bundle on held-out simulated scans, beside the best Gaussian.

python benchmarks/bundles.py WORK [--methods a,b] [--seed 9000] [--workers N]
"""

import argparse
from pathlib import Path

import pandas as pd
from held_out import cases, cohort_of

from lowpet.bundles import open_bundle, shipped_bundles
from lowpet.metrics import nrmse

# The fraction that is scored in each group.
SCORED = {"mice": 0.2, "thin-ray mice": 0.2, "inveon mice": 0.2, "BSREM humans": 0.125}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--methods", default=",".join(b.name for b in shipped_bundles()))
    parser.add_argument("--groups", default=",".join(SCORED))
    parser.add_argument("--seed", type=int, default=9000)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    bundles = [open_bundle(method) for method in options.methods.split(",")]
    denoisers = {bundle.name: bundle.denoiser() for bundle in bundles}
    for group in options.groups.split(","):
        rows = []
        for case in cases(cohort_of(group, options.work, options.seed, options.workers)):
            if case.scan.fraction != SCORED[group]:
                continue
            anatomy = case.subject.read(case.scan.anatomy)
            images = {"input": case.low, **{n: d(case.low, anatomy) for n, d in denoisers.items()}}
            rows.append({"method": "best Gaussian", "noise-free": case.best_gaussian()})
            for name, image in images.items():
                against_full = nrmse(image.data, case.subject.full.data, case.subject.mask)
                error = case.error(image.data)
                rows.append({"method": name, "noise-free": error, "full dose": against_full})
        table = pd.DataFrame(rows).groupby("method", sort=False).mean()
        table["removed"] = 1 - table["noise-free"] / table.loc["input", "noise-free"]
        print(f"\nNRMSE of {group} at {SCORED[group]:.1%}")
        print(table.to_string(float_format="{:.4f}".format), flush=True)


if __name__ == "__main__":
    main()
