"""Time OSEM beside STIR: 240 x 24 crystals, 130 x 130 x 47 voxels, 5 iterations of 8 subsets.

    micromamba create -p STIR -c conda-forge "stir=6.3.1=cpu*"
    python benchmarks/reconstruction.py STIR

Both start from sinograms, and compute their system matrix and sensitivities. STIR runs two
iterations, and the second one's time stands for the other three. lowpet's is the median of five.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from lowpet_data.projection import Grid, Projector
from lowpet_data.reconstruction import Acquisition, Bed, Corrections, Settings, reconstruct_scans
from lowpet_data.scanners import Description

SCANNER = Description(
    rings=24,
    ring_pitch_mm=2.1,
    crystals_per_ring=240,
    diameter_mm=166,
    radial_bins=77,
    field_of_view_mm=80,
    voxel_mm=0.615,
).scanner("cylinder")
SEGMENTS = range(-23, 24)
SINOGRAM_HEADER = f"""!INTERFILE :=
!imaging modality := PT
name of data file := prompts.s
!type of data := PET
imagedata byte order := LITTLEENDIAN
!PET data type := Emission
applied corrections := {{None}}
!number format := float
!number of bytes per pixel := 4
number of dimensions := 4
matrix axis label [4] := segment
!matrix size [4] := {len(SEGMENTS)}
matrix axis label [3] := view
!matrix size [3] := 120
matrix axis label [2] := axial coordinate
!matrix size [2] := {{{",".join(str(24 - abs(segment)) for segment in SEGMENTS)}}}
matrix axis label [1] := tangential coordinate
!matrix size [1] := 77
minimum ring difference per segment := {{{",".join(map(str, SEGMENTS))}}}
maximum ring difference per segment := {{{",".join(map(str, SEGMENTS))}}}
Number of rings := 24
Number of detectors per ring := 240
Inner ring diameter (cm) := 16.6
Average depth of interaction (cm) := 0
Distance between rings (cm) := 0.21
Default bin size (cm) := 0.0615
View offset (degrees) := 0
Maximum number of non-arc-corrected bins := 77
Default number of arc-corrected bins := 77
!END OF INTERFILE :=
"""
# STIR takes 8 subsets of 120 views only with its view symmetries off.
PARAMETERS = """OSMAPOSLParameters :=
objective function type := PoissonLogLikelihoodWithLinearModelForMeanAndProjData
PoissonLogLikelihoodWithLinearModelForMeanAndProjData Parameters :=
input file := prompts.hs
projector pair type := Matrix
Projector Pair Using Matrix Parameters :=
Matrix type := Ray Tracing
Ray tracing matrix parameters :=
do symmetry 90degrees min phi := 0
do symmetry 180degrees min phi := 0
End Ray tracing matrix parameters :=
End Projector Pair Using Matrix Parameters :=
recompute sensitivity := {sensitivities:d}
use subset sensitivities := 1
subset sensitivity filenames := sensitivity%d.hv
XY output image size (in pixels) := 130
end PoissonLogLikelihoodWithLinearModelForMeanAndProjData Parameters :=
number of subsets := 8
number of subiterations := {steps}
save estimates at subiteration intervals := {steps}
output filename prefix := image
END :=
"""


def scans() -> list[np.ndarray]:
    """A cylinder with a hot sphere off every axis: 80 M counts, then five fifths of that."""
    grid = Grid.covering(SCANNER)
    x, y, z = np.meshgrid(*grid.axes_mm, indexing="ij")
    image = (np.hypot(x, y) < 15) + 4.0 * ((x - 7) ** 2 + (y - 4) ** 2 + (z - 10) ** 2 < 25)
    mean = Projector(SCANNER, grid).forward(image)
    rng = np.random.default_rng(0)
    fifths = [rng.poisson(mean * (16e6 / mean.sum())).astype(np.float32) for _ in range(5)]
    return [sum(fifths), *fifths]


def lowpet_run(prompts: list[np.ndarray], iterations: int = 5) -> tuple[float, np.ndarray]:
    scanner = replace(SCANNER)  # a new scanner has no cached matrices
    acquisition = Acquisition(scanner, (Bed(prompts, None, 1.0),), (1.0,) * len(prompts))
    plain = Corrections(attenuation=False, scatter=False)
    start = time.perf_counter()
    volumes = reconstruct_scans(acquisition, Settings(iterations=iterations), plain)
    return time.perf_counter() - start, volumes[0].data


def stir_seconds(stir: Path, folder: Path, *, iterations: int, sensitivities: bool) -> float:
    parameters = PARAMETERS.format(steps=8 * iterations, sensitivities=sensitivities)
    (folder / "osem.par").write_text(parameters)
    settings = os.environ | {"STIR_CONFIG_DIR": str(next(stir.glob("share/STIR-*/config")))}
    start = time.perf_counter()
    command = [stir / "bin/OSMAPOSL", "osem.par"]
    subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)
    return time.perf_counter() - start


def write_for_stir(prompts: np.ndarray, folder: Path) -> None:
    segments = np.split(prompts, np.cumsum(SCANNER.segment_table)[:-1], axis=1)
    ordered = [segments[2 * abs(segment) - (segment < 0)] for segment in SEGMENTS]
    (folder / "prompts.s").write_bytes(b"".join(segment.tobytes() for segment in ordered))
    (folder / "prompts.hs").write_text(SINOGRAM_HEADER)


def main(stir: Path) -> None:
    prompts = scans()
    image = lowpet_run(prompts[:1], iterations=2)[1]  # also loads the compiled kernels
    ours = [np.median([lowpet_run(prompts[:count])[0] for _ in range(5)]) for count in (1, 6)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_for_stir(prompts[0], folder)
        first = stir_seconds(stir, folder, iterations=1, sensitivities=True)
        again = stir_seconds(stir, folder, iterations=1, sensitivities=False)
        iteration = stir_seconds(stir, folder, iterations=2, sensitivities=False) - again
        # STIR's array is [z, y, x], and each axis points the other way.
        their_image = np.fromfile(folder / "image_16.v", "<f4").reshape(47, 130, 130).T
    one = first + 4 * iteration
    theirs = one, one + 5 * (again + 4 * iteration)
    print(f"{'images':8}{'lowpet s':>10}{'STIR s':>10}{'ratio':>8}")
    for count, own, other in zip((1, 6), ours, theirs, strict=True):
        print(f"{count:<8}{own:10.2f}{other:10.1f}{other / own:8.0f}")
    correlation = np.corrcoef(image.ravel(), np.flip(their_image).ravel())[0, 1]
    print(f"correlation of the two images after two iterations: {correlation:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
