"""What paper1.py and paper2.py share. Each step is skipped if its output exists, so both resume."""

import argparse
import json
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import lowpet
from lowpet_data.parallel.jobs import run_jobs
from lowpet_data.simulation import simulate_cohort


@dataclass(frozen=True)
class Options:
    out: Path
    minutes: float
    workers: int
    tracking: bool
    toy: bool

    @property
    def cohorts(self) -> Path:
        return self.out / "toy" if self.toy else self.out

    @property
    def results(self) -> Path:
        """Each budget has its own folder, and all share the cohorts."""
        return self.cohorts / f"{self.minutes:g}min"


def read_options(description: str) -> Options:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, help="the folder to work in")
    parser.add_argument("--minutes", type=float, default=2, help="training time per model")
    parser.add_argument("--workers", type=int, default=1, help="jobs to run side by side")
    parser.add_argument("--no-tracking", dest="tracking", action="store_false", help="no MLflow")
    parser.add_argument("--toy", action="store_true", help="tiny cohorts, to check the script")
    # Idle threads would spin on the cores that other workers need.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    return Options(**vars(parser.parse_args()))


def side_by_side(steps: Iterable[Callable[[], Any]], workers: int) -> None:
    for _ in run_jobs(operator.call, steps, workers=workers):
        pass


def simulated(options: Options, name: str, **plan: Any) -> Path:
    folder = options.cohorts / name
    if not folder.exists():
        simulate_cohort(folder, workers=options.workers, **plan)
    return folder


def train(options: Options, name: str, method: str, cohort: Path, **settings: Any) -> None:
    out = options.results / "bundles" / name
    if not out.exists():
        budget = {"minutes": options.minutes, "tracking": options.tracking}
        lowpet.train(method, cohort, out, **budget, **settings)


def compare(options: Options, name: str, cohort: Path, methods: Sequence, **settings: Any) -> None:
    if not (options.results / name).exists():
        shared = {key: getattr(options, key) for key in ("minutes", "workers", "tracking")}
        lowpet.compare(cohort, options.results / name, methods=methods, **shared, **settings)


def summary(study: Path, fraction: float) -> pd.DataFrame:
    """The study's table, with `anydose` from its own: it is not retrained with the others."""
    files = [study / "summary.csv", *study.parent.glob(f"{study.name}_anydose/summary.csv")]
    rows = pd.concat(map(pd.read_csv, files)).query(f"fraction == {fraction}")
    return rows.drop_duplicates("method").set_index("method")


def paired(study: Path, fraction: float, metric: str, method: str, versus: str) -> list[float]:
    """`method` minus `versus`: the mean, the ends of its 95% interval, and the uncorrected p."""
    tests = pd.read_csv(study / "statistics.csv").set_index(["method", "versus"])
    tests = tests[(tests["fraction"] == fraction) & (tests["metric"] == metric)]
    columns = ["difference", "ci_low", "ci_high", "p"]
    if (method, versus) in tests.index:
        return tests.loc[(method, versus), columns].tolist()
    mean, low, high, p = tests.loc[(versus, method), columns]
    return [-mean, -high, -low, p]


def verdict(gain: float, p: float) -> str:
    """Whether a paper's finding, that `gain` is above zero, holds here."""
    if p >= 0.05:
        return "not shown"
    return "repeats" if gain > 0 else "reversed"


def budgets(folder: Path) -> str:
    """What the networks under `folder` got for their minutes."""
    rows = []
    for file in sorted(folder.glob("**/models/training.json")):
        record = json.loads(file.read_bytes())
        if "steps" in record:
            name = "/".join(file.parts[-4:-2]).removeprefix("bundles/")
            sizes = [record[key] for key in ("device", "steps", "batch_size", "cohort_subjects")]
            rows.append([name, f"{record['minutes']:.2f}", *sizes])
    return table("Training", ["Network", "Minutes", "Device", "Steps", "Batch", "Subjects"], rows)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join([f"### {title}", "", *(f"| {' | '.join(map(str, row))} |" for row in lines)])


def publish(options: Options, tables: Sequence[str]) -> None:
    text = "\n\n".join(tables) + "\n"
    (options.results / "tables.md").write_text(text, encoding="utf-8")
    print(text)
