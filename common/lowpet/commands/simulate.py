"""`lowpet simulate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from lowpet_data import reconstruction_defaults as defaults
from lowpet_data.errors import InputError
from lowpet_data.outputs import require_new_folder


def simulate(
    out: Path | str,
    *,
    phantom: Sequence[str] = ("mouse",),
    subjects: int | None = None,
    seed: int = 0,
    counts: float | None = None,
    scanner: str | None = None,
    beds: int | None = None,
    tracer: str | None = None,
    mask: Literal["trunk", "body"] | None = None,
    frames: Sequence[str] = (),
    cohort: bool = False,
    fractions: Sequence[float] | None = None,
    realizations: int | None = None,
    algorithm: defaults.Algorithm | None = None,
    varied: bool = False,
    workers: int = 1,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Simulate scans with known truth into the folder OUT, as list mode for `lowpet prepare`.

    --phantom    mouse, rat, torso, brain, shapes, large_shapes, nu4, nu2, cylinder,
                 large_cylinder, or the path of an activity image. Several are taken in turn
    --subjects   how many in all; by default one of each phantom
    --seed       the same seed gives the same subjects, and another seed shares none
    --counts     prompts per subject; by default the phantom's usual, 55e6 for a mouse
    --scanner    a preset, a JSON file or a crystal map; by default the phantom's usual
    --beds       bed positions; by default enough for the phantom's usual length
    --tracer     fdg (the default), bone, renal, receptor, blood_pool, amyloid, arbitrary,
                 or any for a mixture
    --mask       trunk (the default): neck to lower abdomen, without the bladder; body: all of it
    --frames     a dynamic scan on one bed, from the injection on: counts and lengths in seconds,
                 such as 6x10,4x60,5x300. With --cohort, 4D images and no table
    --workers    subjects simulated at once, each in its own process

    --cohort writes reconstructed images and cohort.csv instead, with no list mode in between:

    --fractions     low doses; by default 0.2 for animals, 0.25 and 0.125 for humans
    --realizations  of each fraction; by default as many as fit, up to five
    --algorithm     by default osem for animals and bsrem for humans
    --varied        a random scanner, reconstruction, tracer and six doses for each subject
    """
    out = Path(out)
    if not cohort and (fractions or realizations is not None or algorithm or varied):
        raise InputError("--fractions, --realizations, --algorithm and --varied need --cohort")
    require_new_folder(out, overwrite=overwrite)

    from lowpet_data import simulation

    phantoms = [phantom] if isinstance(phantom, str | Path) else phantom
    subjects = len(phantoms) if subjects is None else subjects
    options: dict[str, Any] = {
        "phantoms": phantoms,
        "subjects": subjects,
        "seed": seed,
        "counts": counts,
        "scanner": scanner,
        "beds": beds,
        "tracer": tracer,
        "mask": mask,
        "frames": frames,
        "workers": workers,
        "overwrite": overwrite,
    }
    if not cohort:
        prompts = simulation.simulate_listmode(out, **options)
        rows = [{"subject": name, "prompts": count} for name, count in prompts.items()]
        return {"folder": out, "subjects": rows}
    usual = {"algorithm": algorithm, "iterations": None, "subsets": defaults.SUBSETS}
    table = simulation.simulate_cohort(
        out,
        fractions=fractions,
        realizations=realizations,
        varied=varied,
        settings=usual if algorithm else {},
        **options,
    )
    return {"folder" if frames else "cohort": table, "subjects": subjects}
