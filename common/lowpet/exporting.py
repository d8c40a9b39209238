"""A bundle as files for other programs: TorchScript, ONNX and a zip."""

import io
import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from monai.data.utils import compute_importance_map
from monai.inferers import SlidingWindowInferer
from monai.utils import ensure_tuple_rep
from torch import Tensor, nn

from lowpet.bundles import Bundle
from lowpet.inference.denoiser import Denoiser
from lowpet.inferers import VolumeInferer
from lowpet.steps.deployed import Deployed, SlidingWindows
from lowpet.transforms import CropToBodyd, KeepActivityd, RestoreSpotsd, ToNoiseGridd
from lowpet_data.errors import InputError
from lowpet_data.volume import Volume

TOLERANCE = 1e-3
_BUNDLE_FILES = ("LICENSE*", "configs/*.json", "docs/**/*", "models/*")
_AXES = {0: "batch", 2: "x", 3: "y", 4: "z"}
_OPSET = 17
_WHAT_EXPORTS = "only lowpet's own steps, VolumeInferer and SlidingWindowInferer can be exported"


def write_zip(bundle: Bundle, file: Path) -> None:
    """The bundle's own files, in a folder of its name. Scans kept beside them stay out."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for pattern in _BUNDLE_FILES:
            for part in sorted(bundle.folder.glob(pattern)):
                archive.write(part, part.relative_to(bundle.folder.parent))


def exported_models(bundle: Bundle, denoiser: Denoiser, *, onnx: bool) -> dict[str, bytes]:
    """`model.ts` and `model.onnx`, each checked against `denoiser` on an image of another size."""
    image = _test_image()
    expected = torch.from_numpy(denoiser(Volume(image[0, 0].numpy(), np.eye(4))).data)
    # torch calls TorchScript old, but it is what MONAI and LibTorch load, and only the exporter
    # that is based on it keeps loops as loops.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        scripted = _scripted(denoiser)
        _require_alike(scripted(image), expected, "TorchScript")
        models = {"model.ts": _torchscript(scripted, bundle)}
        if onnx:
            models["model.onnx"] = _onnx(scripted, with_uncertainty=denoiser.gives_uncertainty)
            _require_alike(_run_onnx(models["model.onnx"], image), expected, "ONNX")
    return models


def _scripted(denoiser: Denoiser) -> nn.Module:
    evaluator: Any = denoiser.evaluator
    transforms = [*denoiser.preprocessing.transforms, *denoiser.postprocessing.transforms]
    steps = {type(step): step for step in transforms}
    inferer, network = evaluator.inferer, denoiser.network
    if type(inferer) is SlidingWindowInferer:
        size, overlaps = (ensure_tuple_rep(each, 3) for each in (inferer.roi_size, inferer.overlap))
        weights = compute_importance_map(size, inferer.mode, inferer.sigma_scale)
        strides = [max(int(n * (1 - share)), 1) for n, share in zip(size, overlaps, strict=True)]
        network = SlidingWindows(network, weights, strides)
    else:
        network = (inferer if isinstance(inferer, VolumeInferer) else VolumeInferer()).adapted(
            network
        )
    deployed = Deployed(
        network,
        crops=CropToBodyd in steps,
        coarsens=ToNoiseGridd in steps,
        threshold=float(steps[RestoreSpotsd].threshold) if RestoreSpotsd in steps else 0.0,
        keeps=KeepActivityd in steps,
    )
    try:
        return torch.jit.script(deployed.eval())
    except (RuntimeError, torch.jit.frontend.FrontendError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"TorchScript cannot compile this network: {cause}") from error


def _torchscript(scripted: nn.Module, bundle: Bundle) -> bytes:
    """With the configs where MONAI and MONAI Deploy look for them."""
    files = {f"{name}.json": json.dumps(bundle.config(name)) for name in ("metadata", "inference")}
    buffer = io.BytesIO()
    torch.jit.save(scripted, buffer, _extra_files=files)
    return buffer.getvalue()


class _BothOutputs(nn.Module):
    def __init__(self, deployed: Any) -> None:
        super().__init__()
        self.deployed = deployed

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self.deployed.with_uncertainty(image)


def _onnx(scripted: nn.Module, *, with_uncertainty: bool) -> bytes:
    buffer, outputs = io.BytesIO(), ["denoised", "deviation"][: 1 + with_uncertainty]
    torch.onnx.export(
        torch.jit.script(_BothOutputs(scripted).eval()) if with_uncertainty else scripted,
        (torch.ones(1, 1, 16, 16, 16),),
        buffer,  # type: ignore[arg-type]
        input_names=["image"],
        output_names=outputs,
        dynamic_axes=dict.fromkeys(["image", *outputs], _AXES),
        opset_version=_OPSET,
        dynamo=False,
    )
    return buffer.getvalue()


def _run_onnx(model: bytes, image: Tensor) -> Tensor:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return torch.from_numpy(session.run(None, {"image": image.numpy()})[0])


def _test_image() -> Tensor:
    """A noisy block with air at one end."""
    activity = torch.full((1, 1, 35, 21, 9), 0.05)
    activity[:, :, 9:] = 30
    return torch.poisson(activity, torch.Generator().manual_seed(0))


def _require_alike(result: Tensor, expected: Tensor, kind: str) -> None:
    error = float((result[0, 0] - expected).abs().max() / expected.abs().max())
    if not error <= TOLERANCE:
        fix = "add --no-onnx to export the rest" if kind == "ONNX" else _WHAT_EXPORTS
        raise InputError(f"in {kind}, the image differs from denoise's by {error:.2%}: {fix}")
