"""The one solid that all anatomy is built from: a tapered capsule in a stretched space."""

from dataclasses import dataclass
from itertools import pairwise

import numba
import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import make_interp_spline


@dataclass(frozen=True, eq=False)
class Solid:
    """An ellipsoid swept from `start` to `end`. The columns of `axes` are its semi-axes."""

    start: np.ndarray
    end: np.ndarray
    axes: np.ndarray
    start_scale: float = 1.0
    end_scale: float = 1.0

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        reach = np.linalg.norm(self.axes, axis=1) * max(self.start_scale, self.end_scale)
        return np.minimum(self.start, self.end) - reach, np.maximum(self.start, self.end) + reach

    def merge_into(self, distance: np.ndarray, points: np.ndarray, blend: float) -> None:
        """Lower `distance` to this solid's signed distance, rounding the joint over `blend`."""
        inverse = np.linalg.inv(self.axes)
        run = inverse @ (self.end - self.start)
        scales = float(self.start_scale), float(self.end_scale)
        _merge(distance, points, inverse, inverse @ self.start, run, *scales, max(blend, 1e-6))


def ellipsoid(centre: ArrayLike, radii: ArrayLike, turn: np.ndarray | None = None) -> Solid:
    axes = np.diag(np.broadcast_to(np.asarray(radii, float), 3))
    middle = np.asarray(centre, float)
    return Solid(middle, middle, axes if turn is None else turn @ axes)


def tube(points: ArrayLike, radii: ArrayLike, squash: ArrayLike = (1, 1, 1)) -> list[Solid]:
    """Capsules through `points`. `radii` is spread along them; `squash` stretches the section."""
    path, given = np.asarray(points, float), np.atleast_1d(np.asarray(radii, float))
    spread = np.interp(np.linspace(0, 1, len(path)), np.linspace(0, 1, len(given)), given)
    axes = np.diag(np.asarray(squash, float))
    return [
        Solid(*ends, axes, *scales)
        for ends, scales in zip(pairwise(path), pairwise(spread), strict=True)
    ]


def curve(points: ArrayLike, count: int) -> np.ndarray:
    """`count` points on a smooth path through `points`."""
    path = np.asarray(points, float)
    spline = make_interp_spline(np.linspace(0, 1, len(path)), path, k=min(2, len(path) - 1))
    return spline(np.linspace(0, 1, count))


@numba.njit(
    "(f4[:,:,:], f4[:,:,:,:], f8[:,:], f8[:], f8[:], f8, f8, f8)",
    cache=True,
    fastmath=True,
    error_model="numpy",
)
def _merge(
    distance: np.ndarray,
    points: np.ndarray,
    inverse: np.ndarray,
    start: np.ndarray,
    run: np.ndarray,
    start_scale: float,
    end_scale: float,
    blend: float,
) -> None:
    (a, b, c), (d, e, f), (g, h, m) = inverse[0], inverse[1], inverse[2]
    (u0, v0, w0), (du, dv, dw) = start, run
    per_length = 1 / (du * du + dv * dv + dw * dw + 1e-12)
    for i in range(distance.shape[0]):
        for j in range(distance.shape[1]):
            for k in range(distance.shape[2]):
                x, y, z = points[0, i, j, k], points[1, i, j, k], points[2, i, j, k]
                u = a * x + b * y + c * z - u0
                v = d * x + e * y + f * z - v0
                w = g * x + h * y + m * z - w0
                along = min(max((u * du + v * dv + w * dw) * per_length, 0.0), 1.0)
                u, v, w = u - along * du + 1e-6, v - along * dv, w - along * dw
                radius = np.sqrt(u * u + v * v + w * w)
                # To first order, the distance is the excess radius over the radius's gradient.
                x, y, z = a * u + d * v + g * w, b * u + e * v + h * w, c * u + f * v + m * w
                excess = radius - start_scale - along * (end_scale - start_scale)
                new = excess * radius / np.sqrt(x * x + y * y + z * z + 1e-30)
                old = distance[i, j, k]
                overlap = max(blend - abs(new - old), 0.0)
                distance[i, j, k] = min(new, old) - overlap * overlap / (4 * blend)
