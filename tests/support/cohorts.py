"""Tiny cohorts of blobs with Poisson noise, made without the simulator."""

import numpy as np
from scipy import ndimage

from lowpet_data.cohort import Scan, write_cohort
from lowpet_data.formats import write_volume
from lowpet_data.volume import Volume

AFFINE = np.diag([1.0, 1.0, 1.5, 1.0])


def blobs(rng, shape=(28, 24, 20)):
    """A textured ellipsoid with one hot lesion: its activity, body mask and lesion mask."""
    grid = np.stack(np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij"), -1)
    body = np.linalg.norm(grid, axis=-1) < 0.85
    lesion = np.linalg.norm(grid - rng.uniform(-0.3, 0.3, 3), axis=-1) < 0.25
    texture = np.exp(6 * ndimage.gaussian_filter(rng.normal(size=shape), 3))
    activity = ndimage.gaussian_filter(body * texture + 3 * lesion, 1)
    return activity.astype(np.float32), body, lesion


def noisy_blobs(seed=0, shape=(28, 24, 20), counts=10):
    """A noisy scan and its noise-free values."""
    rng = np.random.default_rng(seed)
    truth = blobs(rng, shape)[0]
    return Volume((rng.poisson(counts * truth) / counts).astype(np.float32), AFFINE), truth


def blob_cohort(folder, subjects=3, *, fraction=0.2, noise_free=True, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    rng, scans = np.random.default_rng(seed), []
    for subject in (f"blob{number}" for number in range(subjects)):
        truth, body, lesion = blobs(rng)
        full = rng.poisson(50 * truth)
        low = rng.binomial(full, fraction)
        images = {"full": full / 50, "low": low / (50 * fraction), "mask": body, "lesions": lesion}
        files = {
            name: write_volume(Volume(np.float32(data), AFFINE), folder / f"{subject}_{name}.nii")
            for name, data in (images | {"noise_free": truth} if noise_free else images).items()
        }
        full_file, low_file = files.pop("full"), files.pop("low")
        scans.append(Scan(subject, 1.0, full_file, counts=float(full.sum()), **files))
        scans.append(Scan(subject, fraction, low_file, 1, counts=float(low.sum()), **files))
    write_cohort(scans, folder)
    return folder
