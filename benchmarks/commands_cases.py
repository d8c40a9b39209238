"""What `commands.py` times. Paths are in its work folder, where `commands_inputs.py` makes them."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from lowpet.bundles import Bundle, open_bundle

OUT = Path("out")
IMAGE, FOLDER = f"{OUT}/image.nii", f"{OUT}/folder"
PROMPTS, SLICES, LIST_MODE_MB, STEPS, FRAMES, RUNS = 5.5e6, 90, 100, 5, 4, 20
GATE_EVENTS = 30_000
FOR_DATA, FOR_METHODS = "nibabel, scipy.ndimage", "monai.bundle"

MONAI_UNET = {
    **{"_target_": "monai.networks.nets.UNet", "spatial_dims": 3},
    **{"in_channels": 1, "out_channels": 1, "channels": [16, 32, 64], "strides": [2, 2]},
}
IN_COMPOSE = """
from pathlib import Path
from monai.transforms import Compose, LoadImaged
from lowpet.transforms import Denoised
load = Compose([LoadImaged("pet", ensure_channel_first=True), Denoised("pet")])
for file in Path("{folder}").glob("*.nii"):
    load({{"pet": file}})
"""
WITH_NUMPY = """
import sys, numpy as np
rng, source = np.random.default_rng(0), open(sys.argv[1], "rb")
files = [open(f"{sys.argv[2]}/{part}.l", "wb") for part in range(5)]
while len(words := np.fromfile(source, np.uint32, 1 << 20)):
    parts, tags = rng.integers(0, 5, len(words), np.uint8), words >= 1 << 31
    for part, file in enumerate(files):
        words[tags | (parts == part)].tofile(file)
"""
SCIKIT_IMAGE = """
import metrics, nibabel, numpy, sys
image, reference, mask = (numpy.asarray(nibabel.load(file).dataobj) for file in sys.argv[1:])
metrics.by_scikit_image(image, reference, mask > 0)
"""
UNTIL_IT_ANSWERS = """
import socket, subprocess, sys, time, urllib.request
with socket.create_server(("127.0.0.1", 0)) as spare:
    port = spare.getsockname()[1]
with subprocess.Popen([*sys.argv[1:], f"--port={port}"]) as server:
    while server.poll() is None:
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}")
            break
        except OSError:
            time.sleep(0.05)
    server.terminate()
sys.exit(server.returncode)
"""


class Peer(NamedTuple):
    name: str
    words: list[str]


@dataclass(frozen=True)
class Case:
    """`words` and `options` are the command's. The `shown` options appear in the table.

    `libraries` are imported before the Python call, or `code`, is timed; without any, it is not.
    """

    name: str
    size: str
    words: list[str]
    options: dict[str, Any] = field(default_factory=dict)
    shown: str = ""
    made: Sequence[str] = ()
    libraries: str = FOR_DATA
    code: str = ""
    bundle: Sequence[str] = ()
    peer: Peer | None = None
    launcher: Sequence[str] = ()
    times: int = 1

    @property
    def names(self) -> list[str]:
        return [self.name, *self.words[:1]]

    @property
    def title(self) -> str:
        return " ".join([*self.words[:1], self.shown]).strip()

    @property
    def inputs(self) -> list[str]:
        """The folders, each called KIND-TIMES, that its arguments name or that it has `made`."""
        tops = (str(word).partition("/")[0] for word in [*self.words, *self.options.values()])
        return [*self.made, *(top for top in tops if top.endswith(("-1", "-10")))]

    def key(self, route: str) -> str:
        return f"{self.name}, {self.size}: {route}"


def training_settings(times: int) -> dict[str, Any]:
    steps = {"epochs": 1, "steps_per_epoch": STEPS * times, "batch_size": 8}
    parts = {"network_def": MONAI_UNET, "loss": {"_target_": "torch.nn.L1Loss"}}
    return {**steps, **parts, "patch_size": [16, 16, 16]}


def schedule(times: int) -> str:
    """Of a dynamic scan of 40 minutes."""
    return f"{FRAMES * times}x{2400 // (FRAMES * times)}"


def mice(times: int) -> str:
    return "1 mouse" if times == 1 else f"{times} mice"


def python(code: str, *arguments: object) -> list[str]:
    return [sys.executable, "-c", code, *map(str, arguments)]


def runner(verb: str, method: str, config: str, **settings: Any) -> list[str]:
    bundle = Bundle(Path(method)) if method.endswith("-1") else open_bundle(method)
    files = {"config_file": bundle.config_file(config), "meta_file": bundle.config_file("metadata")}
    flags = [f"--{name}={path}" for name, path in {"bundle_root": bundle.folder, **files}.items()]
    return [verb, *flags, *(f"--{name}={json.dumps(value)}" for name, value in settings.items())]


def image_cases(times: int) -> Iterator[Case]:
    series, size = f"series-{times}/series.dcm", f"DICOM, 256 x 256 x {SLICES * times}"
    yield Case("info", size, ["info", series])
    dcm2niix = Peer("dcm2niix", ["dcm2niix", "-z", "n", "-o", str(OUT), series])
    yield Case("convert", size, ["convert", series, IMAGE], peer=dcm2niix)
    words, size = ["convert", f"pacs-{times}", IMAGE], f"one of {3 * times} series"
    yield Case("series", size, words, {"series": 3}, "--series")

    low, full, mask, lesions = (
        f"long-{times}/{name}.nii" for name in ("low", "full", "mask", "lesions")
    )
    size = f"130 x 130 x {121 * times}"
    yield Case("nrrd", f"NRRD, {size}", ["convert", f"nrrd-{times}/image.nrrd", IMAGE])
    scikit_image = Peer("scikit-image", python(SCIKIT_IMAGE, low, full, mask))
    yield Case("scores", size, ["evaluate", low, full], {"mask": mask}, peer=scikit_image)
    yield Case("lesions", size, ["evaluate", low, full], {"lesions": lesions}, "--lesions")
    truth = f"kinetic-{times}/mouse-0-001"
    words = ["evaluate", f"dynamic-{times}/image.nii", f"{truth}/noise_free.nii.gz"]
    size = f"{FRAMES * times} frames"
    yield Case("labels", size, words, {"labels": f"{truth}/organs.nii.gz"}, "--labels")
    image, size = f"nu4-{times}/image.nii", "NU 4" + f", {times} times the voxels" * (times > 1)
    yield Case("nema", size, ["nema", image, FOLDER], {"denoised": image}, "--denoised")
    size = f"{mice(times)} of 10 frames"
    yield Case("pairs", size, ["prepare", f"frames-{times}", FOLDER])


def list_mode_cases(times: int) -> Iterator[Case]:
    files = {"PETLINK": "petlink.l", "Siemens export": "ptd.ptd"}
    files |= {"Inveon": "inveon.lst", "CASToR": "castor.cdh", "GATE": "gate.root"}
    for title, file in files.items():
        name, ending = file.split(".")
        events = f"{name}-{times}/scan.{ending}"
        size = f"{GATE_EVENTS * times:,} events" if name == "gate" else f"{LIST_MODE_MB * times} MB"
        peer = Peer("NumPy", python(WITH_NUMPY, events, OUT)) if name == "petlink" else None
        yield Case(name, f"{title}, {size}", ["decimate", events, FOLDER], peer=peer)

    raw, size = f"raw-{times}", f"{PROMPTS * times / 1e6:g} M prompts"
    yield Case("static", size, ["simulate", FOLDER], {"counts": PROMPTS * times}, libraries="")
    yield Case("osem", size, ["reconstruct", f"{raw}/mouse-0-001", IMAGE], libraries="")
    yield Case("doses", size, ["prepare", raw, FOLDER], libraries="")
    size, options = f"{FRAMES * times} frames", {"frames": schedule(times)}
    yield Case("kinetic", size, ["simulate", FOLDER], options, "--frames")
    words = ["reconstruct", f"kinetic-{times}/mouse-0-001", IMAGE]
    yield Case("framing", size, words, options, "--frames")


def denoising_cases(times: int) -> Iterator[Case]:
    def case(name: str, size: str, kind: str, shown: str = "", **options: Any) -> Case:
        scans, settings = f"{kind}-{times}", dict(options)
        method = settings.pop("method", "anydose")
        bundle = runner(
            "run", method, "inference", dataset_dir=scans, output_dir=FOLDER, **settings
        )
        words = ["denoise", scans, FOLDER]
        return Case(name, size, words, options, shown, libraries=FOR_METHODS, bundle=bundle)

    yield case("mice", mice(times), "mice")
    yield case("pacs", f"PACS export, {mice(times)}", "pacs")
    yield case("bids", f"BIDS, {mice(times)}", "bids", "--uncertainty", uncertainty=True)
    frames = f"{FRAMES * times} frames"
    yield case("dynamic", frames, "dynamic")
    yield case("alone", frames, "dynamic", "--no-joint-frames", joint_frames=False)
    yield case("qc", frames, "dynamic", "--qc", qc=True)
    told = {"method": "told-1", "counts_per_unit": 0.001}
    yield case(
        "counts", f"`nle_orsnet`, 48 x 48 x {16 * times}", "slab", "--counts-per-unit", **told
    )
    in_compose = {"code": IN_COMPOSE.format(folder=f"mice-{times}"), "libraries": FOR_METHODS}
    yield Case("compose", mice(times), [], {}, "Denoised", [f"mice-{times}"], **in_compose)


def study_cases(times: int) -> Iterator[Case]:
    def case(name: str, size: str, words: list[str], options: dict[str, Any], **rest: Any) -> Case:
        return Case(name, size, words, options, libraries=FOR_METHODS, **rest)

    one_method = {"methods": "anydose", "tracking": False}
    yield case("validate", mice(times), ["validate", f"mice-{times}", FOLDER], one_method)
    cohort = f"cohort-{times}"
    bundle = runner("run", "anydose", "evaluate", dataset_dir=cohort, output_dir=FOLDER)
    yield case("compare", mice(times), ["compare", cohort, FOLDER], one_method, bundle=bundle)

    words, size = ["train", "runet_25d", "cohort-1", FOLDER], f"MONAI's UNet, {STEPS * times} steps"
    options = {"overlay": f"overlay-{times}/monai.json", "tracking": False}
    settings = {"dataset_dir": "cohort-1", "output_dir": FOLDER, **training_settings(times)}
    yield case(
        "train", size, words, options, bundle=runner("run", "runet_25d", "train", **settings)
    )
    words = ["export", f"bundle-{times}", FOLDER]
    yield Case("export", f"{2.4 * times:g} M weights", words, libraries="")


def single_cases() -> Iterator[Case]:
    """Those with one size."""
    for name, size in {"body": "440 x 440 x 645, a body", "noise": "the same, all noise"}.items():
        yield Case(name, size, ["denoise", f"{name}-1/image.nii", IMAGE], libraries="")
    launcher = python(UNTIL_IT_ANSWERS, "env", "MLFLOW_TRACKING_URI=sqlite:///store-10/runs.db")
    served = {"made": ["store-10"], "libraries": "", "launcher": launcher}
    yield Case("dashboard", f"first page, {RUNS * 10} runs", ["dashboard"], **served)
    yield Case("demo", "4 mice", ["demo", FOLDER], libraries="")
    yield Case("help", "-", ["--help"], libraries="")


def sized(times: int) -> list[Case]:
    groups = image_cases, list_mode_cases, denoising_cases, study_cases
    return [replace(case, times=times) for group in groups for case in group(times)]


CASES = [*(c for pair in zip(sized(1), sized(10), strict=True) for c in pair), *single_cases()]
