"""Telling a network the counts behind an image."""

import logging
import math
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from lowpet.bundles import Bundle
from lowpet.inference.counts import KINDS, TOLERANCE, CountScale, agree
from lowpet.networks.noise_level import apparent_counts
from lowpet_data.errors import InputError

log = logging.getLogger(__name__)
_SOURCES = {
    "option": "the given counts per unit",
    "events": "its counts",
    "decays": "its dose and duration",
}


class AddCountsd(MapTransform):
    """Adds a channel that holds the counts per unit of the image, for `ORSNet`. List it last.

    The counts come from `counts_per_unit`, the detected events for one unit of one voxel of the
    scan; or else from the item's `events`; or else from its `decays`. The training record in
    `bundle_root` turns those into counts. If none is known, or they are not within a factor of
    `tolerance` of what the image's noise shows, no channel is added and the network estimates its
    levels. The item's `note` says which it was. Weights that were trained on estimated levels do
    no better with known ones, so they take counts from `counts_per_unit` alone.
    """

    def __init__(
        self,
        keys: KeysCollection,
        bundle_root: Path | str,
        counts_per_unit: float | None = None,
        tolerance: float = TOLERANCE,
    ) -> None:
        super().__init__(keys)
        record = Bundle(Path(str(bundle_root))).training
        self.scale = CountScale.of_record(record)
        self._trained_on_counts = bool(record.get("images_with_known_counts"))
        self.counts_per_unit, self.tolerance = counts_per_unit, tolerance
        if counts_per_unit is None:
            return
        if not (isinstance(counts_per_unit, Real) and 0 < counts_per_unit < math.inf):
            raise InputError(f"counts_per_unit must be a number above 0, not {counts_per_unit!r}")
        if "events" not in self.scale.per_count:
            raise InputError(
                f"{bundle_root} was not trained with a cohort's `counts`, so it cannot use "
                "counts_per_unit: leave that out"
            )

    def __call__(self, data: dict[Any, Any]) -> dict[Any, Any]:
        (key,) = self.keys
        image = data[key].as_subclass(torch.Tensor)
        stated = {
            kind: float(data.get(kind, 0)) if self._trained_on_counts else 0 for kind in KINDS
        }
        total = float(image.clamp_min(0).sum())
        if self.counts_per_unit:
            stated["events"] = self.counts_per_unit * total * float(data.get("scale", 1))
        kind, counts = self.scale.counts(stated)
        if not kind:
            return {**data, "note": "noise level estimated"}
        source = _SOURCES["option" if self.counts_per_unit else kind]
        # On a coarsened image, an event no longer leaves the noise that the cohort showed.
        apparent = 0.0 if "fine" in data else apparent_counts(image[0])
        if not agree(counts, apparent, self.tolerance):
            note = f"noise level estimated, as its noise does not fit {source}"
            if self.counts_per_unit:
                fits = self.counts_per_unit * apparent / counts
                shown = f"suggests {fits:.2g}" if fits else "is not that of a plain reconstruction"
                log.warning(
                    "%s: counts_per_unit is %g, but the noise %s, so the level is estimated",
                    data.get("name", "the image"),
                    self.counts_per_unit,
                    shown,
                )
            return {**data, "note": note}
        channels = torch.cat([image, torch.full_like(image, counts / total)])
        note = f"noise level from {source}"
        return {**data, key: MetaTensor(channels, data[key].affine), "note": note}
