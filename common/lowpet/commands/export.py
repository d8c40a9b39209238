"""`lowpet export`."""

import zipfile
from pathlib import Path
from typing import Any

from lowpet.bundles import open_bundle
from lowpet_data.errors import InputError
from lowpet_data.outputs import require_new_folder, staged


def export(
    bundle: str | Path, out: Path | str, *, onnx: bool = True, overwrite: bool = False
) -> dict[str, Any]:
    """Export a bundle into the folder OUT: model.ts, model.onnx and a zip of the bundle.

    BUNDLE is a name from `lowpet info` or a bundle's folder. The exported model takes float32
    [batch, 1, x, y, z] of any size and unit, and gives the image that `lowpet denoise` gives. A
    filter and deep_image_prior have no fixed network, and give the zip.

    --no-onnx  leave out ONNX
    """
    source, out = open_bundle(bundle), Path(out)
    if out.resolve().is_relative_to(source.folder):
        raise InputError(f"{out} is inside the bundle: choose a folder outside it")
    require_new_folder(out, overwrite=overwrite)

    from lowpet import exporting
    from lowpet.inferers import DeepImagePrior, FilterInferer

    denoiser, models, note = source.denoiser({"device": "cpu"}), {}, {}
    if not isinstance(denoiser.evaluator.inferer, DeepImagePrior | FilterInferer):
        models = exporting.exported_models(source, denoiser, onnx=onnx)
    else:
        reason = "is a filter" if source.learns else "is fitted to each scan"
        note["note"] = f"{source.method} {reason} and has no fixed network, so there is only a zip"
    archive = f"{source.name}.zip"
    # An earlier export's network must not pass for this bundle's.
    stale = ["model.ts", "model.onnx"]
    released = [archive] if _holds_its_bundle(out / archive) else []
    with staged(out, overwrite=overwrite, stale=stale, released=released) as folder:
        folder.mkdir()
        exporting.write_zip(source, folder / archive)
        for name, content in models.items():
            (folder / name).write_bytes(content)
    return {"outputs": [out / name for name in [*models, archive]], **note}


def _holds_its_bundle(archive: Path) -> bool:
    if not zipfile.is_zipfile(archive):
        return False
    with zipfile.ZipFile(archive) as opened:
        return f"{archive.stem}/configs/metadata.json" in opened.namelist()
