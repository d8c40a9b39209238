"""The public functions, one module each: paths in, files out, and a plain dict back.

A module here imports heavy libraries inside its function, after the cheap checks, so that help and
a user's mistakes are answered at once.
"""

SUMMARIES = {
    "demo": "run the whole job on simulated mice",
    "denoise": "denoise an image, a DICOM series or a folder of scans",
    "validate": "add lesions to your own scans, and report what each method keeps",
    "info": "describe an image, list-mode file, cohort or bundle; or list the methods",
    "convert": "convert between image formats and units",
    "simulate": "simulate list-mode scans with known truth",
    "decimate": "split list mode into low-count realisations",
    "reconstruct": "reconstruct list mode to an image",
    "prepare": "turn list mode, or images of short frames, into a cohort",
    "train": "train or tune a method on a cohort, into a new bundle",
    "evaluate": "score one image against a reference",
    "compare": "compare methods on a cohort: metrics, a report and MLflow runs",
    "nema": "analyse a NEMA image-quality phantom",
    "export": "export a bundle as TorchScript, ONNX and a zip",
    "dashboard": "open the MLflow dashboard on this machine",
}
