"""Table 1 of Amirrashedi et al. 2021 in simulation: is a decimated scan like a low-activity one?

Two phantoms are scanned at full activity and decimated to five 20% realisations. Each is also
scanned five times at 20% of the activity, where trues and scatter fall to a fifth and randoms to a
twenty-fifth. Prints Markdown tables, with the published figures in brackets.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import stats

from lowpet.metrics import score
from lowpet_data.listmode import Shares
from lowpet_data.nema import Cylinder, View, analyse
from lowpet_data.phantoms import PHANTOMS, Design, Phantom
from lowpet_data.projection import Grid
from lowpet_data.reconstruction import Acquisition
from lowpet_data.simulation import SimulatedSubject, draw_doses
from lowpet_data.simulation.protocol import usual_protocol
from lowpet_data.simulation.truth import truth_volumes
from lowpet_data.volume import Volume

FRACTION, REALIZATIONS = 0.2, 5
# The paper gives no counts. These bring the decimated scans' NRMSE near the published one.
NU4_PROMPTS, CYLINDER_PROMPTS = 60e6, 20e6
ARMS = ("Full dose", "Decimated", "Low activity")
PUBLISHED_NU4 = {
    "NRMSE": (None, 0.113, 0.111),
    "PSNR": (None, 33.71, 33.76),
    "NCC": (None, 0.981, 0.986),
    "SSIM": (None, 0.879, 0.881),
    "Uniform RC": (1.051, 1.048, 1.01),
    "Uniform CV, %": (5.7, 8.5, 7.9),
    "5 mm rod RC": (0.742, 0.72, 0.733),
    "4 mm rod RC": (0.654, 0.656, 0.667),
    "3 mm rod RC": (0.449, 0.447, 0.448),
    "2 mm rod RC": (0.327, 0.315, 0.313),
}
PUBLISHED_CYLINDER = {
    "NRMSE": (None, 0.108, 0.096),
    "PSNR": (None, 36.9, 37.1),
    "NCC": (None, 0.985, 0.987),
    "SSIM": (None, 0.973, 0.975),
    "Uniform RC": (0.95, 0.93, 0.92),
    "Uniform CV, %": (7.8, 8.6, 8.1),
}

Regions = tuple[View, Cylinder, list[Cylinder]]


def core_in_water(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    """An active cylinder of 15 x 30 mm inside 30 mm of water."""
    water = PHANTOMS["cylinder"].build(grid, rng, tracer)
    x, y, z = grid.axes_mm
    disc = np.clip(0.5 + (7.5 - np.hypot(x[:, None], y)) / grid.voxel_mm[0], 0, 1)
    core = (disc[..., None] * (np.abs(z) < 15)).astype(np.float32)
    return replace(water, activity=water.activity * core)


def nu4_regions(full: Volume) -> Regions:
    """As `lowpet nema` finds them, but the uniform one spans 70% of its section each way."""
    analysis = analyse(full)
    named = {region.name: region for region in analysis.regions}
    uniform = replace(named["uniform"], diameter_mm=0.7 * 30, length_mm=0.7 * 15)
    return analysis.view, uniform, [named[f"{size} mm"] for size in (5, 4, 3, 2)]


def core_regions(full: Volume) -> Regions:
    return View(full.data, full.affine, np.eye(4)), Cylinder("", (0, 0, 0), 0.7 * 15, 0.7 * 30), []


def at_low_activity(expected: Acquisition) -> Acquisition:
    beds = []
    for bed in expected.beds:
        (prompts,), (randoms,) = bed.prompts, bed.delayeds
        fewer = FRACTION**2 * randoms
        prompts = FRACTION * (prompts - randoms) + fewer
        beds.append(replace(bed, prompts=[prompts], delayeds=[fewer]))
    return replace(expected, beds=tuple(beds))


def experiment(
    design: Design, regions_of: Callable[[Volume], Regions], **changes: float
) -> dict[str, dict[str, list[float]]]:
    """Every figure's values in each arm."""
    subject = SimulatedSubject(design, seed=0, number=1)
    rng = subject.rng("counts")
    protocol = replace(usual_protocol(design, rng), margin_mm=6, **changes)
    phantom, expected = subject.scan(protocol)
    truth = truth_volumes(phantom, expected.protocol.grid, "body", rng)["truth"].data
    true_bq_ml, mask = float(phantom.activity.max()), truth > 0.05 * truth.max()
    (noise_free,) = expected.reconstruct(expected.acquisition)
    doses = draw_doses(expected.acquisition, [Shares(FRACTION, REALIZATIONS)], rng)
    full, *decimated = expected.reconstruct(doses)
    low = at_low_activity(expected.acquisition)
    rescans = [
        expected.reconstruct(replace(draw_doses(low, [], rng), fractions=(FRACTION,)))[0]
        for _ in range(REALIZATIONS)
    ]
    view, uniform, rods = regions_of(full)
    table: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for arm, images in zip(ARMS, ([full], decimated, rescans), strict=True):
        for image in images:
            seen = replace(view, data=image.data)
            scores = {} if image is full else score(image.data, full.data, mask)
            figures = {name.upper(): value for name, value in scores.items()}
            values = seen.values(uniform)
            figures["Uniform RC"] = values.mean() / true_bq_ml
            figures["Uniform CV, %"] = 100 * values.std() / values.mean()
            for rod in rods:
                values = seen.values(rod)
                hottest = values[values >= 0.8 * values.max()]
                figures[f"{rod.name} rod RC"] = hottest.mean() / true_bq_ml
            figures["NRMSE to noise-free"] = score(image.data, noise_free.data, mask)["nrmse"]
            for name, value in figures.items():
                table[name][arm].append(value)
    return table


def show(title: str, table: dict[str, dict[str, list[float]]], published: dict) -> None:
    print(f"\n| {title} | {' | '.join(ARMS)} | p |\n|---|---|---|---|---|")
    for name in [*published, "NRMSE to noise-free"]:
        cells = []
        for arm, theirs in zip(ARMS, published.get(name, [None] * 3), strict=True):
            values = table[name][arm]
            digits = 1 if name in ("PSNR", "Uniform CV, %") else 3
            ours = f"{np.mean(values):.{digits}f}" if values else ""
            cells.append(ours + (f" ({theirs})" if theirs else ""))
        p = stats.ttest_ind(*(table[name][arm] for arm in ARMS[1:]), equal_var=False).pvalue
        print(f"| {name} | {' | '.join(cells)} | {'<0.001' if p < 0.001 else f'{p:.3f}'} |")


def main() -> None:
    nu4 = experiment(PHANTOMS["nu4"], nu4_regions, counts=NU4_PROMPTS)
    show("NU 4 phantom", nu4, PUBLISHED_NU4)
    design = replace(PHANTOMS["cylinder"], draw=core_in_water)
    cylinder = experiment(design, core_regions, counts=CYLINDER_PROMPTS, beds=1, bed_s=300)
    show("Uniform phantom", cylinder, PUBLISHED_CYLINDER)


if __name__ == "__main__":
    main()
