"""Outputs appear whole or not at all. They replace nothing unless asked, and then only lowpet's."""

from lowpet_data.outputs.checks import require_new, require_new_folder
from lowpet_data.outputs.ledger import Ledger, refuse_to_replace
from lowpet_data.outputs.staging import added_to, scratch_folders, staged

__all__ = [
    "Ledger",
    "added_to",
    "refuse_to_replace",
    "require_new",
    "require_new_folder",
    "scratch_folders",
    "staged",
]
