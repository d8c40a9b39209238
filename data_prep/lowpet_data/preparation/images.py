"""One subject, from list mode or short frames to the images of a cohort."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy import ndimage

from lowpet_data.cohort.scans import SUBJECT_IMAGES
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.listmode import doses_of
from lowpet_data.listmode.shares import Dose
from lowpet_data.outputs import require_new_folder, staged
from lowpet_data.preparation.frames import doses_from_frames
from lowpet_data.preparation.recipe import Recipe
from lowpet_data.preparation.reconstructing import open_subject, reconstruct_subject
from lowpet_data.preparation.record import RECORD_NAME, Record, fingerprint
from lowpet_data.preparation.subject import Subject
from lowpet_data.volume import Volume, finite_or_zero

_EARLIER_FILES = (
    RECORD_NAME,
    "full.nii",
    "f0.*_r*.nii",
    *(f"{name}.nii" for name in SUBJECT_IMAGES),
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """A subject to prepare into `folder`. It holds only paths and settings, so it travels well."""

    subject: Subject
    recipe: Recipe
    folder: Path
    inputs: str

    @classmethod
    def checked(cls, subject: Subject, recipe: Recipe, out: Path) -> Self:
        beds = [] if subject.image else open_subject(subject, recipe.settings)[0]
        return cls(subject, recipe, out / subject.name, fingerprint(subject, beds))

    def require_room(self) -> None:
        """Refuse, before any work, to replace a file of the user's."""
        names = [dose.name for dose in doses_of(self.recipe.shares)]
        names += [name for name in SUBJECT_IMAGES if getattr(self.subject, name)]
        writes = [RECORD_NAME, *(f"{name}.nii" for name in names)]
        require_new_folder(self.folder, overwrite=True, writes=writes)

    def take_from(self, prepared: Path) -> None:
        """Fill the folder from another, in which this subject was prepared."""
        with staged(self.folder, overwrite=True, stale=_EARLIER_FILES) as folder:
            shutil.copytree(prepared, folder)

    def run(self) -> str | None:
        """Return the reason if the subject's data is at fault, so that the others can go on."""
        try:
            self._write(*self._make())
        except InputError as error:
            return str(error)
        return None

    def _make(self) -> tuple[dict[Dose, Volume], dict[Dose, int], dict[str, Volume]]:
        """The images, the prompts of each if they are known, and the mask and the like."""
        subject, recipe = self.subject, self.recipe
        given = {
            name: _read_static(path) for name in SUBJECT_IMAGES if (path := getattr(subject, name))
        }
        if subject.image:
            scan = read_volume(subject.image)
            extras = _on_grid(given, scan, subject)
            mask = extras["mask"].data > 0 if "mask" in extras else None
            first, last = subject.first_frame, subject.last_frame
            return (
                doses_from_frames(scan, recipe.shares, first=first, last=last, mask=mask),
                {},
                extras,
            )
        acquisition, volumes = reconstruct_subject(
            subject,
            recipe.shares,
            recipe.settings,
            attenuation=recipe.attenuation,
            scatter=recipe.scatter,
        )
        doses = doses_of(recipe.shares)
        prompts = dict(zip(doses, acquisition.prompt_counts, strict=True))
        return dict(zip(doses, volumes, strict=True)), prompts, _on_grid(given, volumes[0], subject)

    def _write(
        self, images: dict[Dose, Volume], prompts: dict[Dose, int], extras: dict[str, Volume]
    ) -> None:
        with staged(self.folder, overwrite=True, stale=_EARLIER_FILES) as folder:
            folder.mkdir()
            record = Record(self.recipe.options(), self.inputs, [], {})
            for dose, volume in images.items():
                name = write_volume(volume, folder / f"{dose.name}.nii").name
                record.images.append({"image": name, **dose._asdict(), "counts": prompts.get(dose)})
            for column, volume in extras.items():
                record.extras[column] = write_volume(volume, folder / f"{column}.nii").name
            record.write(folder)


def _read_static(path: Path) -> Volume:
    volume = read_volume(path)
    if volume.frame_count > 1:
        raise InputError(f"{path} has {volume.frame_count} frames: give an image with one")
    return volume


def _on_grid(given: dict[str, Volume], full: Volume, subject: Subject) -> dict[str, Volume]:
    extras = {}
    for column, volume in given.items():
        if column != "noise_free":
            extras[column] = _resampled(volume, full, labels=column != "anatomy")
        elif _made_alike(volume, full):
            extras[column] = volume.on_grid_of(full)
        else:
            log.warning(
                f"{subject.noise_free} is left out: it was reconstructed with other settings"
            )
    if "mask" in extras and not extras["mask"].data.any():
        raise InputError(f"{subject.mask} covers none of the image: register it to the PET")
    return extras


def _made_alike(noise_free: Volume, full: Volume) -> bool:
    """Scores against an image of other settings would measure the settings, not the noise."""
    try:
        noise_free.on_grid_of(full)
    except InputError:
        return False
    return noise_free.history in ((), full.history)


def _resampled(volume: Volume, grid: Volume, *, labels: bool) -> Volume:
    values = finite_or_zero(volume.frame(0))
    to_source = np.linalg.solve(volume.affine, grid.affine)
    if not labels:
        # A fine CT is averaged over each PET voxel, not just sampled at its centre.
        widths = np.rint(np.abs(to_source[:3, :3]).max(axis=1)).astype(int)
        values = ndimage.uniform_filter(values, np.minimum(widths, values.shape) | 1)
    data = ndimage.affine_transform(
        values,
        to_source,
        output_shape=grid.data.shape[:3],
        order=0 if labels else 1,
        mode="grid-constant",
        cval=0 if labels else values.min(),
    )
    data = np.rint(data).astype(np.int32) if labels else data
    return Volume(data, grid.affine, volume.units, modality=volume.modality)
