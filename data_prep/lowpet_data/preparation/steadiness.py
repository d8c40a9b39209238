"""Whether a scan's frames differ by their noise alone, as those that make pairs must."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import ndimage

from lowpet_data.body import body_mask, root_weighted_level, ruling_hot_spot
from lowpet_data.boxes import bounding_box
from lowpet_data.errors import InputError
from lowpet_data.volume import Volume

MOST_SHIFT_VOXELS = 0.5
MOST_CHANGE, MOST_REGIONAL_CHANGE, REGION_SHARE = 0.06, 0.15, 0.005
# Noise may explain this many standard errors. Its tail is long where counts are few.
_ERRORS = 6
_FINE_VOXELS, _COARSE_VOXELS = 1.5, 4.0
_MOST_PARTS = 12
_SPAN = "in a subject.json in the subject's own folder, set first_frame and last_frame to frames"


def require_steady(
    scan: Volume, counts: np.ndarray, *, first: int, mask: np.ndarray | None
) -> None:
    """Compare each frame with the others, and the earlier frames with the later ones.

    `counts` is proportional to each frame's events, and `first` is the number of the first frame.
    A bladder that rules the image may fill.
    """
    mean = scan.data @ np.float32(counts / counts.sum())
    body = body_mask(mean)
    box = bounding_box(body, 2)
    body = body[box] if mask is None else (body & mask)[box]
    body &= ~ndimage.binary_dilation(ruling_hot_spot(mean[box], body), iterations=3)
    if not body[::2, ::2, ::2].any():
        raise InputError(f"{scan.name} has no activity in its mask: register the mask to the PET")
    fine = _Frames(scan.data[box], counts, body, _FINE_VOXELS)
    # A broad change is seen through less noise, once the bladder cannot be smeared into it.
    coarse = _Frames(scan.data[box] * body[..., None], counts, body, _COARSE_VOXELS)
    splits = list(_splits(len(counts), first))
    voxels, which = max((fine.shift_voxels(part), name) for name, part in splits)
    whole, when = max((fine.change(part), name) for name, part in splits)
    share, where = max(
        (f.changed_share(part), name) for name, part in splits for f in (fine, coarse)
    )
    if voxels > MOST_SHIFT_VOXELS and not whole > MOST_CHANGE:
        fault = f"the subject moved by over {voxels:.1f} voxels between {which} and the others"
        raise InputError(f"{scan.name}: {fault}: register them, or {_SPAN} before or after that")
    if whole > MOST_CHANGE:
        fault = f"its activity differs by over {whole:.0%} between {when} and the others"
        raise InputError(
            f"{scan.name}: uptake is still changing, as {fault}: {_SPAN} where it is steady. If "
            "they are not corrected for decay, give their times and the isotope in the header"
        )
    if share > REGION_SHARE:
        fault = f"{share:.1%} of the body differs between {where} and the others"
        raise InputError(
            f"{scan.name}: uptake is still changing, or a part moved, as {fault}: {_SPAN} where it "
            "is steady, or give a mask without that part"
        )
    if not scan.frames:
        _require_equal_noise(scan.name, scan.data[box][body])


def _splits(count: int, first: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each frame, or short run of very many frames, and each run from the start."""
    edges = np.unique(np.linspace(0, count, _MOST_PARTS + 1).round().astype(int)).tolist()
    runs = {*pairwise(edges), *((0, edge) for edge in edges[1:-1])}
    for start, stop in sorted(runs):
        name = f"frames {start + first} to " if stop - start > 1 else "frame "
        yield f"{name}{stop + first - 1}", (np.arange(count) >= start) & (np.arange(count) < stop)


class _Frames:
    """The body's smoothed voxels in each frame, as shares of the activity around them."""

    def __init__(
        self, data: np.ndarray, counts: np.ndarray, body: np.ndarray, sigma: float
    ) -> None:
        # One voxel in eight is kept, and this many of those have the noise of one.
        self._voxels_per_sample = (4 * np.pi * sigma**2) ** 1.5 / 8
        self._counts, inside = counts / counts.sum(), body[::2, ::2, ::2]
        frames = np.moveaxis(data, 3, 0)
        smooth = np.stack([ndimage.gaussian_filter(f, sigma)[::2, ::2, ::2].copy() for f in frames])
        mean = np.tensordot(self._counts, smooth, 1)
        scale = np.maximum(mean, root_weighted_level(mean[inside]) / 2)
        self._values, self._level = (smooth / scale)[:, inside], (mean / scale)[inside].mean()
        slopes = [ndimage.correlate1d(mean, [-0.25, 0, 0.25], axis) for axis in range(3)]
        self._slopes = (np.stack(slopes) / scale)[:, inside].T
        # From neighbouring frames, and by the median, so that a change is not taken for noise.
        squares = [
            ndimage.uniform_filter(np.square((late - early) / scale), round(3.3 * sigma))[inside]
            / (1 / a + 1 / b)
            for early, late, a, b in zip(
                smooth, smooth[1:], self._counts, self._counts[1:], strict=False
            )
        ]
        local = np.quantile(squares, 0.5, axis=0, method="lower")
        # Where a few frames happen to agree, the body's usual noise for that activity still holds.
        usual = np.median(np.mean(squares * scale[inside], axis=1)) / scale[inside]
        self._variance = np.maximum(np.maximum(local, usual), 0)

    def shift_voxels(self, part: np.ndarray) -> float:
        """The shift of the whole body that best explains the difference."""
        difference, _ = self._difference(part)
        inverse = np.linalg.pinv(self._slopes.T @ self._slopes)
        shift = inverse @ self._slopes.T @ difference
        variance = (
            (difference - self._slopes @ shift).var() * self._voxels_per_sample * inverse.diagonal()
        )
        return float(np.linalg.norm(np.maximum(np.abs(shift) - _ERRORS * np.sqrt(variance), 0)))

    def change(self, part: np.ndarray) -> float:
        difference, _ = self._difference(part)
        error = difference.std() * np.sqrt(self._voxels_per_sample / len(difference))
        # Reconstruction is biased at low counts.
        bias = 0.01 / np.sqrt(min(self._counts[part].sum(), self._counts[~part].sum()))
        return float((abs(difference.mean()) - _ERRORS * error) / self._level - bias)

    def changed_share(self, part: np.ndarray) -> float:
        difference, variance = self._difference(part)
        limit = np.maximum(_ERRORS * np.sqrt(variance), MOST_REGIONAL_CHANGE)
        return float(np.mean(abs(difference) > limit))

    def _difference(self, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those frames minus the others, and the variance that noise gives this."""
        share = self._counts[part].sum()
        weights = self._counts * np.where(part, 1 / share, -1 / (1 - share))
        return weights @ self._values, self._variance / (share * (1 - share))


def _require_equal_noise(name: str, voxels: np.ndarray) -> None:
    """`voxels` is [voxel, frame]. Each is divided by its noise, so that hot ones do not rule."""
    squares = np.square(voxels - voxels.mean(axis=1, keepdims=True), dtype=np.float64)
    shares = (squares / np.maximum(squares.sum(axis=1, keepdims=True), 1e-300)).mean(axis=0)
    if shares.max() > (1.2 + 8 / np.sqrt(len(voxels))) * shares.min():
        raise InputError(
            f"{name} does not give its frames' times, and their noise shows that they are not "
            "equal: add a JSON sidecar with FrameTimesStart and FrameDuration"
        )
