"""`lowpet nema`."""

from pathlib import Path
from typing import Any

from lowpet_data.errors import InputError
from lowpet_data.outputs import require_new_folder, staged
from lowpet_data.text.json_files import write_json


def nema(
    image: Path | str,
    out: Path | str,
    *,
    denoised: Path | str | None = None,
    ratio: float = 4.0,
    mu_map: Path | str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Find the NEMA NU 4 or NU 2 phantom in IMAGE and report the standard's figures.

    The folder OUT gets nema.json, and regions.png with the regions that were used.

    --denoised  a second image of the same scan, which is measured in the same regions: adds its
                figures under `denoised`, and regions_denoised.png
    --ratio     NU 2: the true concentration of the hot spheres over the background's
    --mu-map    NU 4: a mu-map or CT in the image's coordinates, to tell the air chamber from the
                water chamber; without it they are called colder and warmer
    """
    image, out = Path(image), Path(out)
    if ratio <= 1:
        raise InputError(f"--ratio must be above 1, such as 4 for 4:1: found {ratio:g}")
    require_new_folder(out, overwrite=overwrite, inputs=[image, Path(denoised or image)])

    from lowpet_data.formats import read_volume
    from lowpet_data.nema import analyse, analyse_pair
    from lowpet_data.nema.picture import draw_regions

    volume = read_volume(image)
    after, densities = (read_volume(Path(path)) if path else None for path in (denoised, mu_map))
    try:
        if after:
            first, second = analyse_pair(volume, after, ratio=ratio, mu_map=densities)
        else:
            first, second = analyse(volume, ratio=ratio, mu_map=densities), None
    except InputError as error:
        raise InputError(f"{image}: {error}") from None
    figures = {"phantom": first.phantom, "units": volume.units or None, **first.figures}
    with staged(out, overwrite=overwrite) as folder:
        folder.mkdir()
        draw_regions(first, folder / "regions.png")
        if second:
            figures["denoised"] = second.figures
            draw_regions(second, folder / "regions_denoised.png", shaded_as=first)
        write_json({**figures, "regions": first.regions_in_world()}, folder / "nema.json")
    return {**figures, "picture": out / "regions.png"}
