"""`lowpet convert`."""

from pathlib import Path
from typing import Any, Literal


def convert(
    image: Path | str,
    out: str | Path,
    *,
    series: str | int | None = None,
    units: Literal["suv", "bqml"] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write an image in another format or other units, with its geometry, timing and injection.

    IMAGE is NIfTI, a DICOM series (its folder or one of its files), microPET/Inveon, Interfile,
    ECAT 7, Analyze, NRRD or MetaImage.

    OUT's ending picks the format: .nii.gz or .nii, .dcm (a folder of DICOM slices), .img
    (microPET), .hv or .h33 (Interfile). With no ending it is IMAGE's format, or NIfTI for the last
    four.

    --series     the DICOM series of this number or description, in a folder that has several
    --units      suv (by body weight) or bqml (Bq/mL); by default the units stay as they are
    --overwrite  replace OUT if it exists
    """
    from lowpet_data import formats
    from lowpet_data.errors import InputError
    from lowpet_data.formats.survey import one_series
    from lowpet_data.suv import in_units
    from lowpet_data.volume import BQ_PER_ML, SUV

    targets = {"suv": SUV, "bqml": BQ_PER_ML}
    if units is not None and units not in targets:
        raise InputError(f"units takes suv or bqml, not {units!r}")
    image = one_series(Path(image), series)
    out = formats.output_path(image, out)
    formats.require_writable(out, overwrite=overwrite, source=image)
    volume = formats.read_volume(image)
    if units is not None:
        volume = in_units(volume, targets[units], in_place=True)
    formats.write_volume(volume, out, overwrite=overwrite)
    return {
        "output": out,
        "shape": list(volume.data.shape),
        "spacing_mm": list(volume.spacing_mm),
        "units": formats.written_units(volume, out) or "unknown",
    }
