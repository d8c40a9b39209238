"""`python -m lowpet.migrate BUNDLE...` rewrites bundles in today's format, for MONAI's runner."""

import shutil
import sys
from pathlib import Path

from lowpet.bundles import open_bundle
from lowpet_data.errors import InputError
from lowpet_data.outputs import staged
from lowpet_data.text.json_files import read_json, write_json


def migrate(folder: Path) -> None:
    """Rewrite the configs that need it, and keep each as it was in configs/format_1/."""
    bundle = open_bundle(folder)
    for file in sorted(bundle.folder.glob("configs/*.json")):
        if (config := bundle.config(file.stem)) != read_json(file):
            (file.parent / "format_1").mkdir(exist_ok=True)
            shutil.copy2(file, file.parent / "format_1")
            with staged(file, overwrite=True) as draft:
                write_json(config, draft)


if __name__ == "__main__":
    try:
        for name in sys.argv[1:] or sys.exit(__doc__):
            migrate(Path(name))
    except (InputError, OSError) as error:
        sys.exit(f"lowpet: {error}")
