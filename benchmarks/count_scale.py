"""Score the shipped nle_orsnet on held-out humans, with their true counts and with its estimate.

    python benchmarks/count_scale.py WORK

weights.py calls `record_count_scale`, which lets those weights take --counts-per-unit.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from held_out import cases, cohort_of

from lowpet.bundles import open_bundle
from lowpet.bundles.bundle import TRAINING_RECORD
from lowpet.training import TrainingSet
from lowpet.training.noise_levels import CohortLevels
from lowpet_data.simulation import simulate_cohort
from lowpet_data.text.json_files import write_json

METHOD = "nle_orsnet"


def record_count_scale(work: Path, plan: dict[str, Any]) -> None:
    """Fit the events that make one count to four subjects of a training `plan` on one scanner.

    Decays get no scale, since a simulated scanner's sensitivity says nothing of a real one's.
    """
    if not (cohort := work / "count_scale").exists():
        simulate_cohort(cohort, **plan | {"subjects": 4, "realizations": 1})
    scale = CohortLevels(TrainingSet(cohort, validation_share=0)).notes["events_per_count"]
    bundle = open_bundle(METHOD)
    record = bundle.training | {"events_per_count": round(scale, 2)}
    write_json(record, bundle.folder / TRAINING_RECORD)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    bundle, rows = open_bundle(METHOD), {}
    for case in cases(cohort_of("BSREM humans", parser.parse_args().work, seed=9000)):
        per_unit = case.scan.counts / float(case.low.data.sum())
        rows[case.scan.subject] = {
            name: case.error(bundle.denoiser({"counts_per_unit": given})(case.low).data)
            for name, given in {"estimated": None, "true": per_unit}.items()
        }
    table = pd.DataFrame(rows).T
    table["ratio"] = table["true"] / table["estimated"]
    print("NRMSE at 1/8 dose", table.to_string(float_format="{:.4f}".format), sep="\n")


if __name__ == "__main__":
    main()
