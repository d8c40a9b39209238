"""What makes the `lowpet` program start sooner.

Each of these changes the whole process, so none is done to a program that imports lowpet.
"""

import atexit
import gc
import os
import sys
from collections.abc import Mapping
from typing import Any

from lowpet.bundles import shipped_bundles

# MONAI works without these, but imports each one that it finds, which takes it two seconds.
_OPTIONAL = (
    *("h5py", "jsonschema", "matplotlib", "mlflow", "onnx", "onnxruntime", "pandas", "requests"),
    *("scipy.signal", "skimage", "sklearn", "tifffile"),
)


def tune_process(command: str, options: Mapping[str, Any]) -> None:
    # Libraries make a million lasting objects as they load. Full collections only walk over them,
    # again and again, and once more at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 10_000)
    atexit.register(gc.freeze)
    # Large tensors in huge pages, where Linux has them: fewer page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Denoising with a shipped method needs none of them, but matplotlib for a picture.
    shipped = [bundle.name for bundle in shipped_bundles()]
    if command == "denoise" and options["method"] in shipped:
        for name in set(_OPTIONAL) - ({"matplotlib"} if options["qc"] else set()):
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
