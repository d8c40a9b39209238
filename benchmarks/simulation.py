"""What a simulated subject costs, and how noisy it is.

Run: python benchmarks/simulation.py [SUBJECTS]
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.metrics import nrmse
from lowpet_data.cohort import Pair, read_cohort
from lowpet_data.formats import read_volume
from lowpet_data.simulation import simulate_cohort, simulate_listmode

COHORTS: dict[str, dict[str, Any]] = {
    "mouse, 20%": {"phantoms": ["mouse"]},
    "torso, 1/8": {"phantoms": ["torso"], "fractions": [0.125]},
    "brain, 1/8": {"phantoms": ["brain"], "fractions": [0.125]},
}


def error(pair: Pair) -> float:
    assert pair.low.mask
    low, full, mask = (
        read_volume(p).data for p in (pair.low.image, pair.full.image, pair.low.mask)
    )
    return nrmse(low, full, mask > 0)


def main(subjects: int) -> None:
    print(f"{'subject':<18}{'CPU s each':>12}{'NRMSE':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        simulate_cohort(Path(scratch, "warm"), varied=True, seed=5, fractions=[0.5])
        start = time.process_time()
        simulate_listmode(Path(scratch, "raw"))
        print(f"{'mouse, list mode':<18}{time.process_time() - start:>12.1f}")
        for number, (name, options) in enumerate(COHORTS.items()):
            start = time.process_time()
            table = simulate_cohort(
                Path(scratch, str(number)), subjects=subjects, realizations=1, **options
            )
            seconds = (time.process_time() - start) / subjects
            errors = [error(pair) for pair in read_cohort(table).pairs()]
            print(f"{name:<18}{seconds:>12.1f}{np.mean(errors):>8.3f}")
        start, kinds = time.process_time(), ["mouse", "torso", "brain"]
        simulate_cohort(Path(scratch, "varied"), phantoms=kinds, subjects=3 * subjects, varied=True)
        print(f"{'varied':<18}{(time.process_time() - start) / 3 / subjects:>12.1f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
