"""`lowpet prepare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lowpet_data import reconstruction_defaults as defaults
from lowpet_data.errors import InputError


def prepare(
    raw: Path | str,
    out: Path | str,
    *,
    fractions: Sequence[float] = (0.2,),
    realizations: int | None = None,
    seed: int = 0,
    scanner: str | None = None,
    algorithm: defaults.Algorithm = defaults.ALGORITHM,
    iterations: int | None = None,
    subsets: int = defaults.SUBSETS,
    voxel_mm: Sequence[float] = (),
    field_of_view_mm: float | None = None,
    psf_fwhm_mm: float = defaults.PSF_FWHM_MM,
    filter_fwhm_mm: float = defaults.FILTER_FWHM_MM,
    beta: float = defaults.BETA,
    attenuation: bool = True,
    scatter: bool = True,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Make the full dose and lower ones of every subject in RAW, into the cohort OUT.

    A subject is a list-mode file, a folder with one such file per bed, or a 4D image of a static
    scan's short frames, loose or in a folder. An optional subject.json in the folder gives its
    mask, lesions, anatomy and noise_free; for list mode its beds, scanner, mu_map, normalization,
    calibration, cylinder_bq_ml and weight_kg; and for frames its image, first_frame and last_frame.
    Run the same command again to resume, or to add new subjects.

    --fractions     the lower doses, such as 0.25,0.125 or 1/4,1/8
    --realizations  how many of each; by default as many as are disjoint, up to five
    --seed          picks the same events as in lowpet decimate
    --scanner       a preset, JSON file or crystal map, for subjects that name none
    --scheduler     a Dask scheduler's address: its workers take a subject each
    --overwrite     redo every subject

    The other options are those of lowpet reconstruct. Frames need none of them.
    """
    raw, out = Path(raw), Path(out)
    if not raw.is_dir():
        cause = "is a file: give the folder that holds it" if raw.exists() else "does not exist"
        raise InputError(f"{raw} {cause}")
    # The full dose is always made.
    lower = sorted(set(fractions) - {1}, reverse=True)
    if not lower:
        raise InputError("--fractions needs a value below 1, such as 0.2")

    from lowpet_data.listmode import Shares
    from lowpet_data.preparation import Recipe, prepare_cohort
    from lowpet_data.reconstruction import Settings

    settings = Settings(
        algorithm=algorithm,
        iterations=iterations,
        subsets=subsets,
        voxel_mm=tuple(voxel_mm) or None,
        field_of_view_mm=field_of_view_mm,
        psf_fwhm_mm=psf_fwhm_mm,
        filter_fwhm_mm=filter_fwhm_mm,
        beta=beta,
    )
    shares = tuple(Shares.of(fraction, realizations, seed) for fraction in lower)
    recipe = Recipe(shares, settings, attenuation, scatter)
    return prepare_cohort(
        raw, out, recipe, scanner=scanner, scheduler=scheduler, overwrite=overwrite
    )
