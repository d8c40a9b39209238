"""A bundle as files for other programs: TorchScript, ONNX and a zip."""

import io
import json
import warnings
import zipfile
from pathlib import Path

import torch
from torch import nn

from lowpet.bundles import Bundle
from lowpet_data.errors import InputError, import_extra

TOLERANCE = 1e-4
_BUNDLE_FILES = ("LICENSE*", "configs/*.json", "docs/**/*", "models/*")
_AXES = {0: "batch", 2: "x", 3: "y", 4: "z"}
_OPSET = 17


def write_zip(bundle: Bundle, file: Path) -> None:
    """The bundle's own files, in a folder of its name. Scans kept beside them stay out."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for pattern in _BUNDLE_FILES:
            for part in sorted(bundle.folder.glob(pattern)):
                archive.write(part, part.relative_to(bundle.folder.parent))


def to_torchscript(network: nn.Module, bundle: Bundle) -> bytes:
    """The scripted network, with the bundle's metadata where MONAI looks for it."""
    metadata = {"metadata.json": json.dumps(bundle.config("metadata"))}
    buffer = io.BytesIO()
    # torch calls TorchScript old, but it is what MONAI and LibTorch load.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        torch.jit.save(torch.jit.script(network), buffer, _extra_files=metadata)
    return buffer.getvalue()


def to_onnx(network: nn.Module) -> bytes:
    """The network for any size of volume, checked against torch at a size it was not given."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # Only the TorchScript-based exporter keeps the loops over slices and windows as loops. It
        # says that it is old, and which constants it did not fold.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            torch.jit.script(network),
            (torch.ones(1, 1, 16, 16, 16),),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["denoised"],
            dynamic_axes={"image": _AXES, "denoised": _AXES},
            opset_version=_OPSET,
            dynamo=False,
        )
    _check_onnx(buffer.getvalue(), network)
    return buffer.getvalue()


@torch.no_grad()
def _check_onnx(model: bytes, network: nn.Module) -> None:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    image = torch.poisson(torch.full((1, 1, 35, 21, 9), 30.0), torch.Generator().manual_seed(0))
    expected = network(image)
    result = torch.from_numpy(session.run(None, {"image": image.numpy()})[0])
    error = float((result - expected).abs().max() / expected.abs().max())
    if not error <= TOLERANCE:
        raise InputError(
            f"in ONNX, {type(network).__name__} differs from torch by {error:.1g} of the maximum: "
            "add --no-onnx to export the rest"
        )
