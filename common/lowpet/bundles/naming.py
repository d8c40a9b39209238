"""What several methods are called in one report."""

from collections.abc import Collection, Sequence

from lowpet.bundles.bundle import Bundle
from lowpet_data.errors import InputError


def by_name(bundles: Sequence[Bundle], *, reserved: Collection[str]) -> dict[str, Bundle]:
    """Each goes by its folder's name and, if an earlier one has that, by its parent's too."""
    methods: dict[str, Bundle] = {}
    for bundle in dict.fromkeys(bundles):
        taken = {name.lower() for name in (*methods, *reserved)}
        names = bundle.name, f"{bundle.folder.parent.name}_{bundle.name}"
        name = next((name for name in names if name.lower() not in taken), None)
        if name is None:
            raise InputError(f"{bundle.folder} has the name of another method: rename its folder")
        methods[name] = bundle
    return methods
