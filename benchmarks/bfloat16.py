"""How far bfloat16 moves the result of `anydose`, on a CPU that has it.

    python benchmarks/bfloat16.py SCAN ...

The body is what passes a fifth of the tissue level. A simulated scan has its lesions and organs
beside it, and the largest change in the mean of one is given too.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from lowpet.bundles import open_bundle
from lowpet_data.body import tissue_level
from lowpet_data.formats import read_volume


def changes(path: Path) -> dict[str, float]:
    scan = read_volume(path)
    (exact, exact_sd), (image, sd) = (
        [each.data for each in denoiser.with_uncertainty(scan)]
        for denoiser in (open_bundle("anydose").denoiser({"bfloat16": on}) for on in (False, True))
    )
    level = tissue_level(scan.data)
    change, body = (image - exact) / level, exact > level / 5
    row = {
        "RMS": np.sqrt(np.square(change).mean()),
        "RMS in the body": np.sqrt(np.square(change[body]).mean()),
        "largest": np.abs(change).max(),
        "mean uncertainty": abs(sd[body].mean() / exact_sd[body].mean() - 1),
    }
    for name in ("lesions", "organs"):
        if (file := path.with_name(f"{name}.nii")).exists():
            labels = read_volume(file).data
            regions = (labels == label for label in np.unique(labels)[1:])
            shifts = (abs(image[each].mean() / exact[each].mean() - 1) for each in regions)
            row[name] = max(shifts, default=np.nan)
    return row


if __name__ == "__main__":
    table = pd.DataFrame({path: changes(Path(path)) for path in sys.argv[1:]}).T
    print("The first three are shares of the tissue level.")
    print(table.to_string(float_format="{:.2%}".format))
