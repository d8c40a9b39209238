"""What `commands.py` times. Paths are in its work folder, where `commands_inputs.py` makes them."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from decimation import WITH_NUMPY

from lowpet.bundles import Bundle, open_bundle

OUT = Path("out")
IMAGE, FOLDER = f"{OUT}/image.nii", f"{OUT}/folder"
PROMPTS, SLICES, LIST_MODE_MB, STEPS, FRAMES, RUNS = 5.5e6, 90, 100, 5, 4, 20
FOR_DATA, FOR_METHODS = "nibabel, scipy.ndimage", "monai.bundle"

PLAIN_TRAINING = """
import plain_monai
pair = {{"image": "cohort-1/0/low.nii", "label": "cohort-1/0/full.nii"}}
plain_monai.trainer([pair], batch={batch_size}, side={patch_size[0]}, steps={steps_per_epoch}).run()
"""
LOAD_IMAGE = "import monai, sys; monai.transforms.LoadImage()(sys.argv[1])"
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
    """`libraries` are imported before the Python call is timed; without any, it is not made."""

    name: str
    size: str
    words: Sequence[str]
    options: dict[str, Any] = field(default_factory=dict)
    inputs: Sequence[str] = ()
    libraries: str = ""
    bundle: Sequence[str] = ()
    peer: Peer | None = None
    launcher: Sequence[str] = ()

    def key(self, route: str) -> str:
        return f"{self.name}, {self.size}: {route}"


def training_settings(times: int) -> dict[str, Any]:
    steps = {"epochs": 1, "steps_per_epoch": STEPS * times}
    return {**steps, "batch_size": 8, "patch_size": [32, 32, 3]}


def python(code: str, *arguments: object) -> list[str]:
    return [sys.executable, "-c", code, *map(str, arguments)]


def runner(verb: str, method: str | Bundle, config: str, **settings: Any) -> list[str]:
    bundle = open_bundle(method) if isinstance(method, str) else method
    files = {"config_file": bundle.config_file(config), "meta_file": bundle.config_file("metadata")}
    flags = [f"--{name}={path}" for name, path in {"bundle_root": bundle.folder, **files}.items()]
    return [verb, *flags, *(f"--{name}={json.dumps(value)}" for name, value in settings.items())]


def data_cases(times: int) -> Iterator[Case]:
    def case(command: str, size: str, source: str, *others: str, **rest: Any) -> Case:
        words, inputs = [command, source, *others], [source.partition("/")[0]]
        return Case(command, size, words, inputs=inputs, libraries=FOR_DATA, **rest)

    series, size = f"dicom-{times}/series.dcm", f"DICOM, 256 x 256 x {SLICES * times}"
    yield case("info", size, series, peer=Peer("MONAI", python(LOAD_IMAGE, series)))
    dcm2niix = Peer("dcm2niix", ["dcm2niix", "-z", "n", "-o", str(OUT), series])
    yield case("convert", size, series, IMAGE, peer=dcm2niix)

    events = f"petlink-{times}/scan.l"
    masks = Peer("NumPy", python(WITH_NUMPY, events, OUT))
    yield case("decimate", f"{LIST_MODE_MB * times} MB", events, FOLDER, peer=masks)

    raw, size = f"raw-{times}", f"mouse, {PROMPTS * times / 1e6:g} M prompts"
    yield Case("simulate", size, ["simulate", FOLDER], {"counts": PROMPTS * times}, (), FOR_DATA)
    yield case("reconstruct", size, f"{raw}/mouse-0-001", IMAGE)
    yield case("prepare", size, raw, FOLDER)

    low, full, mask = (f"long-{times}/{name}.nii" for name in ("low", "full", "mask"))
    scikit_image = Peer("scikit-image", python(SCIKIT_IMAGE, low, full, mask))
    size = f"130 x 130 x {121 * times}"
    yield case("evaluate", size, low, full, options={"mask": mask}, peer=scikit_image)
    size = "NU 4" + f", {times} times the voxels" * (times > 1)
    yield case("nema", size, f"nu4-{times}/image.nii", FOLDER)


def method_cases(times: int) -> Iterator[Case]:
    def case(size: str, words: list[str], inputs: list[str], **rest: Any) -> Case:
        return Case(words[0], size, words, inputs=inputs, libraries=FOR_METHODS, **rest)

    mice, cohort, size = f"mice-{times}", f"cohort-{times}", f"{times} mice"
    size = size.replace("1 mice", "1 mouse")
    yield case(
        size,
        ["denoise", mice, FOLDER],
        [mice],
        bundle=runner("run", "anydose", "inference", dataset_dir=mice, output_dir=FOLDER),
        peer=Peer("plain MONAI", [sys.executable, "-m", "plain_monai", mice, FOLDER]),
    )
    yield case(
        size,
        ["compare", cohort, FOLDER],
        [cohort],
        options={"methods": "anydose", "tracking": False},
        bundle=runner("run", "anydose", "evaluate", dataset_dir=cohort, output_dir=FOLDER),
    )
    settings, paths = training_settings(times), {"dataset_dir": "cohort-1", "output_dir": FOLDER}
    yield case(
        f"`runet_25d`, {STEPS * times} steps",
        ["train", "runet_25d", "cohort-1", FOLDER],
        ["cohort-1", f"overlay-{times}"],
        options={"overlay": f"overlay-{times}/steps.json", "tracking": False},
        bundle=runner("run", "runet_25d", "train", **paths, **settings),
        peer=Peer("plain MONAI", python(PLAIN_TRAINING.format(**settings))),
    )
    series = f"dynamic-{times}"
    words, size = ["denoise", series, FOLDER], f"mouse, {FRAMES * times} frames"
    by_bundle = runner("run", "anydose", "inference", dataset_dir=series, output_dir=FOLDER)
    yield Case("dynamic", size, words, {}, [series], FOR_METHODS, by_bundle)

    bundle, size = f"bundle-{times}", f"{2.4 * times:g} M weights"
    export = runner("ckpt_export", Bundle(Path(bundle)), "inference", filepath=f"{OUT}/model.ts")
    yield case(size, ["export", bundle, FOLDER], [bundle], bundle=export)
    store, size = f"store-{times}", f"first page, {RUNS * times} runs"
    launcher = python(UNTIL_IT_ANSWERS, "env", f"MLFLOW_TRACKING_URI=sqlite:///{store}/runs.db")
    yield Case("dashboard", size, ["dashboard"], inputs=[store], launcher=launcher)


def single_cases() -> Iterator[Case]:
    """Those with one size."""
    for name, size in {"body": "440 x 440 x 645, a body", "noise": "the same, all noise"}.items():
        yield Case(name, size, ["denoise", f"{name}-1/image.nii", IMAGE], inputs=[f"{name}-1"])
    yield Case("demo", "4 mice", ["demo", FOLDER])
    yield Case("help", "-", ["--help"])


_BY_SIZE = [[*data_cases(times), *method_cases(times)] for times in (1, 10)]
CASES = [*(case for pair in zip(*_BY_SIZE, strict=True) for case in pair), *single_cases()]
