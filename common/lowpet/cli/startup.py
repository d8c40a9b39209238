"""What makes the `lowpet` program start sooner.

Each of these changes the whole process, so none is done to a program that imports lowpet.
"""

import atexit
import gc
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lowpet.bundles import open_bundle

# MONAI, NiBabel and pydicom work without these, but import each one that they find, which takes
# them three seconds.
_OPTIONAL = {
    *("h5py", "ignite", "matplotlib", "mlflow", "onnx", "onnxruntime", "pandas", "requests"),
    *("scipy.signal", "skimage", "sklearn", "tifffile"),
}
_OTHER_CODE = re.compile(r'("_target_"\s*:\s*"|import\s+)(?!lowpet\.|torch\b)|monai\.')


def tune_process(command: str, options: Mapping[str, Any]) -> None:
    # Libraries make a million lasting objects as they load. Full collections only walk over them,
    # again and again, and once more at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 10_000)
    atexit.register(gc.freeze)
    # Large tensors in huge pages, where Linux has them: fewer page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    for name in _OPTIONAL - _needed(command, options):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def _needed(command: str, options: Mapping[str, Any]) -> set[str]:
    """Of the optional packages. A config that names other people's code may need any."""
    if command == "dashboard" or options.get("scheduler"):
        return _OPTIONAL
    if any(_OTHER_CODE.search(config.read_text("latin-1")) for config in _configs(options)):
        return _OPTIONAL
    uses = {
        ("matplotlib",): command in ("compare", "demo", "nema", "prepare") or options.get("qc"),
        ("pandas",): command in ("compare", "demo"),
        ("ignite",): command in ("train", "demo") or options.get("folds"),
        ("mlflow", "requests"): options.get("tracking"),
        ("onnx", "onnxruntime"): options.get("onnx"),
    }
    return {package for packages, used in uses.items() if used for package in packages}


def _configs(options: Mapping[str, Any]) -> Iterator[Path]:
    for method in [options.get("method"), options.get("bundle"), *options.get("methods", ())]:
        if method:
            bundle = open_bundle(method)
            yield from filter(Path.is_file, map(bundle.config_file, ("inference", "train")))
    if (overlay := Path(options.get("overlay") or "")).is_file():
        yield overlay
