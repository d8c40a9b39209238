"""Sample patches from each bin, to check by eye that the bins mean what they say."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lowpet_data.formats import read_volume
from lowpet_data.noise_levels.bins import BIN_NAMES
from lowpet_data.noise_levels.index import PatchIndex

SAMPLES_PER_BIN = 8


def draw_samples(index: PatchIndex, path: Path, *, generator: np.random.Generator) -> None:
    """A row per bin. Each patch shows its central transverse slice, on its own grey scale."""
    members: list[list] = [[] for _ in BIN_NAMES]
    for scan, patches in index.patches.items():
        for patch, kind in enumerate(index.bins.assign(patches)):
            members[kind].append((scan, patch))
    figure = Figure(figsize=(1.3 * SAMPLES_PER_BIN + 0.6, 6.4))
    figure.subplots_adjust(left=0.06, right=0.99, top=0.89, bottom=0.01, wspace=0.06, hspace=0.2)
    figure.suptitle(
        f"Noise level / lumpiness. Edges: {index.bins.noise_edge:.2g} / "
        f"{index.bins.lumpiness_edge:.2g}"
    )
    rows = figure.subplots(len(BIN_NAMES), SAMPLES_PER_BIN, subplot_kw={"xticks": [], "yticks": []})
    for name, row, choices in zip(BIN_NAMES, rows, members, strict=True):
        row[0].set_ylabel(f"{name}\n{len(choices):,} patches", fontsize=9)
        for axes, choice in zip(row, generator.permutation(len(choices)), strict=False):
            scan, patch = choices[choice]
            patches = index.patches[scan]
            cube = read_volume(scan.image).data[patches.window(patch)]
            axes.imshow(cube[:, :, cube.shape[2] // 2].T, cmap="gray_r", vmin=0, origin="lower")
            axes.set_title(
                f"{patches.noise_level[patch]:.2g} / {patches.lumpiness[patch]:.2g}", fontsize=8
            )
    figure.savefig(path, dpi=100)
