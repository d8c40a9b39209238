"""`lowpet demo`."""

from pathlib import Path
from typing import Any

from lowpet.commands.compare import MAIN_FILES
from lowpet_data.errors import InputError
from lowpet_data.outputs import require_new_folder, staged


def demo(
    out: Path | str, *, minutes: float = 1.0, tracking: bool = True, overwrite: bool = False
) -> dict[str, Any]:
    """Run the whole job on simulated mice, in a few minutes. Open OUT/report.html afterwards.

    It simulates list mode, splits and reconstructs it, tunes a Gaussian filter, trains a small
    U-Net from scratch, and compares them and the shipped anydose on a mouse that none has seen.
    Each step's files stay in OUT, to try the other commands on.

    --minutes      the time to train the network for
    --no-tracking  write no MLflow runs
    """
    out = Path(out)
    if not minutes > 0:
        raise InputError(f"--minutes must be above 0, not {minutes:g}")
    tables = [f"{name}/cohort.csv" for name in ("cohort", "training", "unseen")]
    require_new_folder(out, overwrite=overwrite, writes=[*MAIN_FILES, *tables])

    from lowpet.commands.demo_steps import demonstrate

    with staged(out, overwrite=overwrite, stale=["figures", "trained"]) as folder:
        result = demonstrate(folder, minutes=minutes, tracking=tracking)
    return {**result, "report": out / "report.html"}
