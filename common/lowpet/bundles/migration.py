"""Reading the configs of format 1, as lowpet 0.1.0 wrote them, in today's format.

A config's own content tells its format, since a bundle that was copied by hand has no training
record. The user's items all stay. What today's format adds comes from a shipped bundle of the kind.
"""

import json
import re
from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any

Config = dict[str, Any]

# A class has kept its name, and is now named through a public module.
_MODULES = {
    r"filters(\.(diffusion|gaussian|nonlocal_means))?|training\.augmentation": "transforms",
    r"study\.evaluator": "handlers",
    r"inference\.inferers|deep_image_prior": "inferers",
    r"networks\.charbonnier|training\.anydose_loss": "losses",
    r"networks\.(anydose|critic|mprnet|orsnet|prior_unet|unet)": "networks",
    r"training\.(centres|dataset|muon|noise_bins|patches|schedule|steps|tuner)": "training",
}
# Where the arguments of lowpet's own trainer have gone. Any other is still the trainer's.
_ARGUMENTS = {
    "step#max_gradient_norm": "clipper#max_norm",
    "step#": "adversary#",
    "freeze_norms_after": "scheduler#freeze_norms_after",
    "schedule": "scheduler#schedule",
    "validation_batches": "validator#batches",
    "minutes": "budget#minutes",
    "loss_function": "patch_loss#loss",
    "network": "network_def",
    "optimizer": "optimizer",
    "init": "init",
    "sampler": "train#sampler",
    "train_handlers": "train#handlers",
}
_METHOD_ARGUMENTS = ("name", "uses_anatomy", "gives_uncertainty")


def migrated(name: str, config: Config, shipped: Callable[[str], Config]) -> Config:
    """The config of that name in today's format. `shipped` reads it from a shipped bundle."""
    text = json.dumps(config, indent=1)
    for old, new in _MODULES.items():
        text = re.sub(rf'(?<="lowpet\.)({old})(?=\.[A-Z]\w*[^d]")', new, text)
    if name == "train" and '"lowpet.bundles.writing.BundleWriter"' in text:
        return _train(text, shipped)
    if name == "inference" and '"lowpet.inference.denoiser.Denoiser"' in text:
        return _inference(text, shipped)
    if name == "evaluate" and re.findall(r"\bweights\.\w+", text) == ["weights.best_device"]:
        text = text.replace("bundles.weights as weights", "training as training")
        text = text.replace("$weights.", "$training.")
    # Any config may be an overlay, as paper.json is.
    return {_moved(key): value for key, value in json.loads(text).items()}


def _moved(key: str) -> str:
    for old, new in _ARGUMENTS.items():
        if key.startswith(start := f"train#trainer#{old}") and "#" in new:
            return new + key.removeprefix(start)
    return key


def _inference(text: str, shipped: Callable[[str], Config]) -> Config:
    fits, filters = "DeepImagePrior" in text, "FilterInferer" in text
    today = shipped("deep_image_prior" if fits else "gaussian" if filters else "runet_25d")
    old = json.loads(re.sub(r"\$weights\.(?=best_device|load_weights)", "$inferers.", text))
    arguments = old.pop("denoiser")
    config = today | {k: v for k, v in old.items() if k not in ("dataset", "evaluator")}
    imports = [line for line in old.get("imports", []) if "bundles.weights" not in line]
    config["imports"] = list(dict.fromkeys([*imports, *today.get("imports", [])]))
    config["method"] |= {k: v for k, v in arguments.items() if k in _METHOD_ARGUMENTS}
    config["evaluator"] |= {k: v for k, v in arguments.items() if k in ("inferer", "device")}
    config["evaluator"]["network"] = f"${arguments['network']}.to(@device)"
    if isinstance(config["inferer"], dict) and not config["inferer"].pop("keep_total", True):
        steps = config["postprocessing"]["transforms"]
        steps[:] = [step for step in steps if "KeepActivityd" not in step["_target_"]]
    return config


def _train(text: str, shipped: Callable[[str], Config]) -> Config:
    tunes, is_gan = "FilterTuner" in text, "AdversarialStep" in text
    today = shipped("gaussian" if tunes else "pt_wgan" if is_gan else "runet_25d")
    text = text.replace("$weights.best_device", "$training.best_device")
    # The user's own items may have names that are now taken. Top-level keys have one indent.
    for name in ("network", "parts", "budget", "scheduler", "validator", "checkpoint"):
        text = re.sub(rf'(?<=@){name}\b|(?<=\n "){name}(?=":)', f"own_{name}", text)
    old = json.loads(text)
    arguments = old["train"].pop("trainer")
    config = today | old | {"writer": today["writer"], "train": today["train"] | old["train"]}
    if tunes:
        kept = {k: v for k, v in arguments.items() if k not in ("writer", "train_handlers")}
        config["train"]["trainer"] |= kept
        return config
    for name in ("imports", "initialize"):
        config[name] = list(dict.fromkeys([*old.get(name, []), *today[name]]))
    if not re.search(r"\bweights\.\w+\(", text):
        config["imports"] = [line for line in config["imports"] if "bundles.weights" not in line]
    defaults = {} if is_gan else {"max_gradient_norm": None}
    step = {f"step#{k}": v for k, v in (defaults | (arguments.pop("step", None) or {})).items()}
    for name, value in ({"freeze_norms_after": 1} | arguments | step).items():
        key = _ARGUMENTS.get(name) or _moved(f"train#trainer#{name}")
        if name not in ("writer", "_target_", "step#_target_") and value != f"@{key}":
            *parents, last = key.split("#")
            reduce(getitem, parents, config)[last] = value
    return config
