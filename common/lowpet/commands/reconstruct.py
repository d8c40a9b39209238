"""`lowpet reconstruct`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lowpet_data import reconstruction_defaults as defaults
from lowpet_data.errors import InputError
from lowpet_data.outputs import require_new
from lowpet_data.text.schedule import frame_lengths_ms

if TYPE_CHECKING:
    from lowpet_data.preparation.subject import Subject


def reconstruct(
    source: Path | str,
    out: Path | str,
    *,
    scanner: str | Path | None = None,
    mu_map: Path | str | None = None,
    normalization: Path | str | None = None,
    calibration: float | None = None,
    cylinder_bq_ml: float | None = None,
    weight_kg: float | None = None,
    attenuation: bool = True,
    scatter: bool = True,
    randoms: bool = True,
    algorithm: defaults.Algorithm = defaults.ALGORITHM,
    iterations: int | None = None,
    subsets: int = defaults.SUBSETS,
    beta: float = defaults.BETA,
    psf_fwhm_mm: float = defaults.PSF_FWHM_MM,
    filter_fwhm_mm: float = defaults.FILTER_FWHM_MM,
    voxel_mm: Sequence[float] = (),
    field_of_view_mm: float | None = None,
    frames: Sequence[str] = (),
    fraction: float | None = None,
    realizations: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Reconstruct list mode to the image OUT, which is NIfTI unless its ending says otherwise.

    SOURCE is one list-mode file, in any format, or a folder of one scan's beds, which may have a
    subject.json. Decay, randoms, attenuation and scatter are corrected from the scan itself. A
    decimated scan comes out on the full dose's scale. Only a calibrated image is in Bq/mL.

    --scanner           xtrim, inveon, mmr, discovery-mi, clinical, a JSON file or a crystal map;
                        by default the one that the header names
    --mu-map            an image in 1/cm, 1/mm or HU; without it, the body is taken for water,
                        which gives Bq/mL for small animals only
    --normalization     crystal efficiencies (.npy), or list mode of a uniform cylinder
    --calibration       the factor from the uncalibrated image's values to Bq/mL
    --cylinder-bq-ml    that cylinder's concentration at the start of its scan; calibrates
    --weight-kg         for SUV
    --algorithm         osem, or bsrem with the relative difference prior
    --iterations        5 for osem and 25 for bsrem, by default
    --beta              the prior's weight: 0.01 is sharp, 0.2 is smooth
    --psf-fwhm-mm       the resolution to model
    --filter-fwhm-mm    a Gaussian filter afterwards
    --voxel-mm          one size for x and y, or three for x, y and z
    --field-of-view-mm  a narrower image, which must still hold the whole body
    --frames            a 4D image: counts and lengths in seconds from the scan's start, such as
                        6x10,4x60,5x300
    --fraction          also write realisations with this share of the events, as OUT_r1 and so
                        on; --realizations and --seed are as in lowpet decimate
    """
    source, out = Path(source), Path(out)
    if realizations is not None and fraction is None:
        raise InputError("--realizations needs --fraction")
    lengths_ms = frame_lengths_ms(frames) if frames else []

    from lowpet_data.formats import staged_volume
    from lowpet_data.listmode import Shares
    from lowpet_data.preparation.reconstructing import reconstruct_subject
    from lowpet_data.reconstruction import Settings

    subject = _subject(
        source,
        scanner=scanner,
        mu_map=mu_map and Path(mu_map),
        normalization=normalization and Path(normalization),
        calibration=calibration,
        cylinder_bq_ml=cylinder_bq_ml,
        weight_kg=weight_kg,
    )
    shares = [] if fraction is None else [Shares.of(fraction, realizations, seed)]
    paths = _image_paths(subject, out, sum(share.realizations for share in shares), overwrite)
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
    acquisition, volumes = reconstruct_subject(
        subject,
        shares,
        settings,
        attenuation=attenuation,
        scatter=scatter,
        randoms=randoms,
        frame_lengths_ms=lengths_ms,
    )
    with ExitStack() as together:
        image, *parts = (
            together.enter_context(staged_volume(volume, path, overwrite=overwrite))
            for volume, path in zip(volumes, paths, strict=True)
        )
    return {
        "image": image,
        **({"realizations": parts} if parts else {}),
        "scanner": acquisition.scanner.name,
        "beds": len(acquisition.beds),
        "prompts": acquisition.prompt_counts[0],
        "shape": list(volumes[0].data.shape),
        "spacing_mm": list(volumes[0].spacing_mm),
        "units": volumes[0].units,
        "history": list(volumes[0].history),
    }


def _subject(source: Path, **options: Any) -> "Subject":
    """What a folder's subject.json says, with the options that were given in its place."""
    from lowpet_data.listmode.decimation import split_endings
    from lowpet_data.preparation.subject import MAX_WEIGHT_KG, Subject, read_subject

    given = {name: value for name, value in options.items() if value is not None}
    if not 0 < given.get("weight_kg", 1) < MAX_WEIGHT_KG:
        raise InputError(f"--weight-kg must be above 0 and below {MAX_WEIGHT_KG}")
    if not source.is_dir():
        return Subject(split_endings(source)[0], (source,), **given)
    if given.keys() & {"calibration", "cylinder_bq_ml"}:
        given = {"calibration": None, "cylinder_bq_ml": None} | given
    subject = replace(read_subject(source.resolve()), **given)
    cylinder = subject.normalization and subject.normalization.resolve()
    if not (beds := tuple(bed for bed in subject.beds if bed != cylinder)):
        raise InputError(f"{source} holds no list mode: give one scan's file, or its folder")
    return replace(subject, beds=beds)


def _image_paths(subject: "Subject", out: Path, realizations: int, overwrite: bool) -> list[Path]:
    """The full dose's path, then each realisation's."""
    from lowpet_data.formats import require_writable
    from lowpet_data.formats.naming import ENDINGS_HELP, format_for, header_path, require_own_image
    from lowpet_data.listmode.decimation import split_endings

    is_named = not out.is_dir()
    if not format_for(out):
        if not is_named:
            out /= subject.name
        elif out.suffix[1:2].isalpha():
            raise InputError(f"{out}: lowpet does not write {out.suffix} files; {ENDINGS_HELP}")
        out = out.with_name(out.name + ".nii.gz")
    out = header_path(out)
    stem, ending = split_endings(out)
    paths = [out, *(out.with_name(f"{stem}_r{n + 1}{ending}") for n in range(realizations))]
    for path in paths:
        require_new(path, overwrite=True, inputs=filter(None, [*subject.beds, subject.mu_map]))
        require_writable(path, overwrite=overwrite)
    for path in paths[is_named:]:
        require_own_image(path)
    return paths
