"""What `lowpet info` says about an image. Nothing here identifies the subject."""

from typing import TYPE_CHECKING, Any

import nibabel as nib
import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.suv import unit_factor
from lowpet_data.volume import PET, SUV, Volume

if TYPE_CHECKING:
    from lowpet_data.formats.survey import Found


def describe(volume: Volume) -> dict[str, Any]:
    injection = volume.injection
    facts = {
        "format": volume.source.format if volume.source else None,
        "modality": volume.modality,
        "shape": list(volume.data.shape),
        "spacing_mm": list(volume.spacing_mm),
        "orientation": "".join(nib.aff2axcodes(volume.affine)),
        "units": volume.units or "unknown",
        **_values(volume),
        "frames": volume.frame_count,
        "frame_start_s": [frame.start_s for frame in volume.frames],
        "frame_duration_s": [frame.duration_s for frame in volume.frames],
        "gate_trigger_ms": [gate.trigger_ms for gate in volume.gates],
        "tracer": injection.tracer,
        "isotope": injection.isotope,
        "half_life_s": injection.half_life_s,
        "injected_bq": injection.activity_bq,
        "delay_s": injection.delay_s,
        "weight_kg": injection.weight_kg,
        **(_suv(volume) if volume.modality == PET else {}),
        "history": list(volume.history),
    }
    return {key: value for key, value in facts.items() if value not in (None, "", [])}


def describe_folder(found: list["Found"]) -> dict[str, Any]:
    """`file` stands for its series in any command."""
    series = [
        {
            "number": each.series.number,
            "description": each.series.description,
            "modality": each.series.modality,
            "attenuation_corrected": each.series.corrected,
            "files": each.series.files,
            "file": each.series.file,
        }
        for each in found
        if each.series
    ]
    images = [each.path for each in found if not each.series]
    return {"format": "folder", "series": series, "images": images}


def _values(volume: Volume) -> dict[str, Any]:
    low, high, total, count = np.inf, -np.inf, 0.0, 0
    for voxels in np.nditer(volume.data, ["external_loop", "buffered"], buffersize=2**16):
        chunk = np.asarray(voxels)
        finite = chunk[np.isfinite(chunk)].astype(np.float32, copy=False)
        low, high = finite.min(initial=low), finite.max(initial=high)
        total, count = total + float(finite.sum(dtype=np.float64)), count + finite.size
    summary = {"min": float(low), "max": float(high), "mean": total / count} if count else {}
    return {**summary, "non_finite_voxels": volume.data.size - count or None}


def _suv(volume: Volume) -> dict[str, Any]:
    try:
        factor = unit_factor(volume, SUV)
    except InputError as error:
        return {"suv": f"not available: {error}"}
    maxima = np.fmax.reduce(volume.data, axis=(0, 1)).reshape(-1, volume.frame_count)
    return {
        "suv_factor": factor.item() if factor.size == 1 else None,
        "suv_max": float(np.fmax.reduce(maxima * factor, axis=None)),
    }
