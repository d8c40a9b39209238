"""How far a scan denoised in tiles is from the same scan denoised whole.

python benchmarks/seams.py SCAN [METHOD]
"""

import sys

import numpy as np

from lowpet.bundles import open_bundle
from lowpet_data.body import tissue_level
from lowpet_data.formats import read_volume


def main(path: str, method: str = "anydose") -> None:
    scan, bundle = read_volume(path), open_bundle(method)
    whole, tiled = (
        bundle.denoiser({"inferer#tile_voxels": voxels})(scan).data
        for voxels in (scan.data.size, scan.data.size * 2 // 3)
    )
    step = np.abs(tiled - whole).max() / tissue_level(scan.data)
    print(f"largest difference: {step:.1e} of the tissue level")


if __name__ == "__main__":
    main(*sys.argv[1:])
