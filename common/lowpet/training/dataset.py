"""A cohort's image pairs, cut to the body and held in one tensor on the training device."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from lowpet.bundles.fingerprints import Fingerprinter
from lowpet.inference.regions import body_box
from lowpet.training.memory import require_room, stored_box
from lowpet_data.body import body_mask, tissue_level
from lowpet_data.cohort import Pair, check_images, independent_target, read_cohort
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.orientation import to_canonical
from lowpet_data.volume import finite_or_zero

log = logging.getLogger(__name__)
Target = Literal["full", "independent"]
MAX_LESIONS = 255


@dataclass(frozen=True)
class Example:
    """One low-dose image. The three offsets are into `TrainingSet.voxels`.

    Stored voxels are in units of the subject's tissue level; `gain` turns them into units of the
    low-dose image's own, which is all that is known at inference. The target is the
    `independent_target` for these `odds`. Its noise variance is `target_noise` times the image's.
    """

    pair: Pair
    shape: tuple[int, int, int]
    image: int
    reference: int
    labels: int
    gain: float
    target_noise: float
    odds: float


@dataclass
class _Subject:
    fingerprint: str
    arrays: list[np.ndarray]
    examples: list[Example] = field(default_factory=list)


class TrainingSet:
    """The pairs of a cohort, split by subject into `training` and `validation`.

    The "full" target is the full-dose image, as in the papers. The "independent" target shares no
    noise with the input: the noise-free image or, without one, the counts that the input lacks.
    Images are read when they are first needed.
    """

    def __init__(
        self,
        cohort: Path | str,
        target: Target = "full",
        validation_share: float = 0.1,
        device: torch.device | str = "cpu",
        seed: int = 0,
    ) -> None:
        if target not in ("full", "independent"):
            raise InputError(f"the target must be 'full' or 'independent', not '{target}'")
        table = read_cohort(Path(str(cohort)))
        table.require_pairs()
        self.target, self._device = target, torch.device(device)
        self.subjects = list(dict.fromkeys(pair.low.subject for pair in table.pairs()))
        self._cohort = table.subset(set(self.subjects))
        order = [
            self.subjects[i] for i in np.random.default_rng(seed).permutation(len(self.subjects))
        ]
        held_out = max(1, round(validation_share * len(order))) if validation_share else 0
        held_out = min(held_out, len(order) - 1)
        self._held_out, self._trained = order[:held_out], order[held_out:]
        if validation_share and not held_out:
            log.warning("With one subject, validation uses the training images")

    def keep_only(self, count: int) -> None:
        """Before any is read, drop all but so many training images, spread over the doses."""
        pairs = sorted(self._cohort.subset(self._trained).pairs(), key=lambda p: p.low.fraction)
        picks = [pairs[i] for i in np.linspace(0, len(pairs) - 1, count).round().astype(int)]
        scans = dict.fromkeys(scan for pair in picks for scan in (pair.full, pair.low))
        self._cohort = replace(self._cohort, scans=tuple(scans))

    @property
    def voxels(self) -> Tensor:
        return self._contents[0]

    @property
    def fingerprints(self) -> list[str]:
        return [subject.fingerprint for subject in self._contents[1].values()]

    @cached_property
    def training(self) -> list[Example]:
        return self._examples(self._trained)

    @cached_property
    def validation(self) -> list[Example]:
        return self._examples(self._held_out) or self.training

    def _examples(self, names: list[str]) -> list[Example]:
        subjects = self._contents[1]
        return [
            example for name in names if name in subjects for example in subjects[name].examples
        ]

    @cached_property
    def _contents(self) -> tuple[Tensor, dict[str, _Subject]]:
        require_room(self._cohort, self._device)
        pairs: dict[str, list[Pair]] = {}
        for pair in check_images(self._cohort).pairs():
            pairs.setdefault(pair.low.subject, []).append(pair)
        with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
            loading = pool.map(self._load, pairs.values())
            subjects = list(tqdm(loading, "Reading", len(pairs), leave=False, disable=None))
        return _pack(subjects, self._device), dict(zip(pairs, subjects, strict=True))

    def __len__(self) -> int:
        return len(self._cohort.subset(set(self._trained)).pairs())

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return self.volumes(self.training[index])

    def stored(self, offset: int, shape: tuple[int, int, int]) -> Tensor:
        return self.voxels[offset : offset + shape[0] * shape[1] * shape[2]].view(shape)

    def volumes(self, example: Example) -> dict[str, Tensor]:
        """An example's whole image, its target (`label`) and its body mask, each [x, y, z]."""
        image, label, labels = (
            self.stored(offset, example.shape).float()
            for offset in (example.image, example.reference, example.labels)
        )
        label = independent_target(image, label, example.odds)
        return {"image": image * example.gain, "label": label * example.gain, "mask": labels >= 0}

    def _load(self, pairs: list[Pair]) -> _Subject:
        """The subject's arrays, with its examples' offsets as indices into them."""
        scan = pairs[0].full
        volume = read_volume(scan.image)
        full = finite_or_zero(to_canonical(volume.frame(0), volume.affine))
        level = tissue_level(full)
        box = stored_box(full)

        def read(path: Path) -> np.ndarray:
            other = read_volume(path)
            image = to_canonical(other.frame(0), other.affine)[box]
            return finite_or_zero(np.ascontiguousarray(image))

        # One array holds both masks: -1 outside the body, 0 inside, and a lesion's label in it.
        body = read(scan.mask) > 0 if scan.mask else body_mask(full[box])
        if not body.any():
            raise InputError(f"{scan.mask} is empty where {scan.image} has activity")
        lesions = read(scan.lesions) if scan.lesions else np.zeros(body.shape)
        labels = np.where(lesions > 0, (lesions - 1) % MAX_LESIONS + 1, body - 1.0)
        noise_free = scan.noise_free if self.target == "independent" else None
        reference = read(noise_free) if noise_free else full[box]
        subject = _Subject(
            Fingerprinter(volume).fingerprint(), [_half(labels), _half(reference / level)]
        )
        for pair in pairs:
            image = read(pair.low.image) / level
            low = pair.low if self.target == "independent" else replace(pair.low, nested=False)
            noise, odds = (0.0, 0.0) if noise_free else (low.target_noise, low.odds)
            gain = 1 / max(tissue_level(image[body_box(image)]), 1e-6)
            index = len(subject.arrays)
            subject.examples.append(Example(pair, image.shape, index, 1, 0, gain, noise, odds))
            subject.arrays.append(_half(image))
        return subject


def _half(array: np.ndarray) -> np.ndarray:
    limit = np.finfo(np.float16).max
    return torch.from_numpy(np.clip(array, -limit, limit, order="C")).half().numpy()


def _pack(subjects: list[_Subject], device: torch.device) -> Tensor:
    """Move every array into one tensor, so that a batch of patches is a single gather."""
    total = sum(array.size for subject in subjects for array in subject.arrays)
    voxels, end = torch.empty(total, dtype=torch.float16, device=device), 0
    for subject in subjects:
        offsets = []
        while subject.arrays:
            array = subject.arrays.pop(0)
            offsets.append(end)
            end += array.size
            voxels[offsets[-1] : end] = torch.from_numpy(array).ravel()
        subject.examples = [
            replace(e, image=offsets[e.image], reference=offsets[1], labels=offsets[0])
            for e in subject.examples
        ]
    return voxels
