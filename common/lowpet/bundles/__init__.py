"""Finding, running and writing MONAI bundles. Finding one imports neither torch nor MONAI."""

from lowpet.bundles.bundle import Bundle, open_bundle, shipped_bundles, shipped_path

__all__ = ["Bundle", "open_bundle", "shipped_bundles", "shipped_path"]
