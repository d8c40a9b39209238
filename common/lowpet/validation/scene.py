"""One scan, made ready for any number of methods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine

from lowpet.validation.lesions import Lesion, add_lesion, plan_rounds, usual_diameters_mm
from lowpet.validation.resolution import estimate_fwhm_mm
from lowpet.validation.tissue import Tissue
from lowpet_data.body import body_mask
from lowpet_data.boxes import bounding_box
from lowpet_data.errors import InputError
from lowpet_data.volume import Calibration, Volume, finite_or_zero

_MARGIN_VOXELS = 12
_ASSUMED_FWHM_VOXELS = 2


@dataclass(frozen=True)
class Design:
    """What the user chose. None stands for a value that is taken from each scan."""

    contrasts: Sequence[float] = (2.0,)
    diameters_mm: Sequence[float] | None = None
    fwhm_mm: float | None = None
    seed: int = 0


class Scene:
    """The scan's last frame, turned to RAS, with its `rounds` of lesions.

    Voxels and images here are those of a box around the body, but methods get the whole scan.
    `resolution` says whether the FWHM was given, estimated or assumed.
    """

    def __init__(self, scan: Volume, design: Design) -> None:
        scan.require_pet()
        frame = scan.frame(scan.frame_count - 1).astype(np.float32, copy=False)
        if min(frame.shape) < 3:
            raise InputError("it has too few slices to hold a lesion")
        turned = nib.as_closest_canonical(nib.Nifti1Image(frame, scan.affine))
        data = np.asarray(turned.dataobj)
        # A method may read the counts from these, unless the voxels still need their factors.
        is_timed = not scan.gates and scan.calibration == Calibration()
        facts = scan.units, scan.frames[-1:] if is_timed else (), scan.injection, scan.history
        self.scan = Volume(finite_or_zero(data), turned.affine, *facts)
        body = body_mask(self.scan.data) & np.isfinite(data)
        if not body.any():
            raise InputError("it holds no activity")
        self.box = bounding_box(body, _MARGIN_VOXELS)
        image, body = (np.ascontiguousarray(each[self.box]) for each in (self.scan.data, body))
        spacing_mm = np.array(self.scan.spacing_mm)
        fwhm_mm = design.fwhm_mm or estimate_fwhm_mm(image, spacing_mm)
        self.resolution = "given" if design.fwhm_mm else "estimated" if fwhm_mm else "assumed"
        fwhm_mm = fwhm_mm or _ASSUMED_FWHM_VOXELS * float(np.median(spacing_mm))
        if not 0.5 * spacing_mm.min() <= fwhm_mm <= (spacing_mm * image.shape).min() / 2:
            raise InputError(
                f"a resolution of {fwhm_mm:.3g} mm does not suit its {spacing_mm.min():.3g} mm "
                "voxels and its size: check its voxel size and --fwhm-mm"
            )
        self.tissue = Tissue(image, body, spacing_mm, fwhm_mm)

        rng = np.random.default_rng(design.seed)
        sizes = sorted(set(design.diameters_mm or usual_diameters_mm(fwhm_mm)))
        sites = {size: found for size in sizes if (found := self.tissue.sites(size, rng))}
        self.without_room_mm = [size for size in sizes if size not in sites]
        self.rounds = plan_rounds(self.tissue, sites, sorted(set(design.contrasts)), rng)
        self.even_voxels = sites[max(sites)].voxels
        self.noise = self.tissue.noise.independent(self.even_voxels)

    def with_lesions(self, lesions: Iterable[Lesion]) -> np.ndarray:
        image = self.tissue.image.copy()
        for lesion in lesions:
            add_lesion(image, lesion, self.tissue, self.noise)
        return image

    def whole(self, image: np.ndarray) -> Volume:
        """The scan with `image` in place of the box."""
        data = self.scan.data.copy()
        data[self.box] = image
        return replace(self.scan, data=data)

    def place_mm(self, voxel: Sequence[int]) -> np.ndarray:
        return apply_affine(self.scan.affine, np.add(voxel, [side.start for side in self.box]))
