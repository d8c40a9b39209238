"""`lowpet decimate`."""

from pathlib import Path
from typing import Any, Literal

from lowpet_data.outputs import require_new_folder


def decimate(
    source: Path | str,
    out: Path | str,
    *,
    fraction: float = 0.2,
    realizations: int | None = None,
    seed: int = 0,
    by: Literal["share", "time"] = "share",
    start_s: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Split list mode into disjoint low-count realisations, in its own format, in the folder OUT.

    SOURCE is a Siemens export (DICOM, .bf or .ptd), or PETLINK, Inveon, GATE ROOT, CASToR, SAFIR
    or PETSIRD list mode. Of a header and its data file, give either.

    --fraction      each realisation's share of the scan: 0.2, 20% or 1/5
    --realizations  how many; by default as many as fit, up to five
    --seed          the same seed gives the same realisations
    --by            share: events drawn at random from the whole scan;
                    time: consecutive windows, each a shorter scan
    --start-s       where the first window starts; implies --by time

    Both ways keep the full dose's randoms fraction, which a smaller injection would lower.
    """
    source, out = Path(source), Path(out)
    require_new_folder(out, overwrite=overwrite)

    from lowpet_data import listmode

    scan = listmode.open_listmode(source)
    scan_s = scan.acquisition.duration_s
    if realizations is None:
        realizations = listmode.usual_realizations(fraction, 1 - (start_s or 0) / scan_s)
    split = (
        listmode.Shares(fraction, realizations, seed)
        if by == "share" and start_s is None
        else listmode.Windows(fraction, realizations, scan_s, start_s or 0)
    )
    parts = listmode.write_realizations(scan, split, out, overwrite=overwrite)
    return {"format": scan.format, "fraction": fraction, "realizations": parts}
