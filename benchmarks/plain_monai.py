"""The 2.5D residual U-Net as a plain float32 MONAI script: the yardstick for lowpet's speed.

    python benchmarks/plain_monai.py SCANS OUT [WEIGHTS]

denoises the NIfTI files in the folder SCANS, with the weights of `runet_25d` by default.
"""

import sys
from itertools import pairwise
from pathlib import Path

import torch
from monai import transforms
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedTrainer
from monai.inferers import SliceInferer
from torch import Tensor, nn
from torch.nn import functional

WEIGHTS = Path(__file__).parents[1] / "bundles" / "runet_25d" / "models" / "model.pt"


def level(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    layers = nn.Sequential()
    for before, step in [(inputs, stride), (outputs, 1)]:
        convolution = nn.Conv2d(before, outputs, 3, step, 1, bias=False)
        layers.extend([convolution, nn.BatchNorm2d(outputs), nn.ELU()])
    return layers


class PlainUNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.stem = level(3, widths[0])
        self.encoder = nn.ModuleList(level(fine, coarse, 2) for fine, coarse in steps)
        self.decoder = nn.ModuleList(level(fine + coarse, fine) for fine, coarse in steps[::-1])
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, slices: Tensor) -> Tensor:
        skips = [self.stem(slices)]
        for down in self.encoder:
            skips.append(down(skips[-1]))
        features = skips.pop()
        for up in self.decoder:
            features = functional.interpolate(features, scale_factor=2, mode="bicubic")
            features = up(torch.cat([features, skips.pop()], dim=1))
        return slices[:, 1:2] + self.head(features)


def tissue_level(image: Tensor) -> float:
    positive = image.clamp_min(0)
    return float(positive.mean() / positive.sqrt().mean()) ** 2


@torch.no_grad()
def denoise(scans: Path, out: Path, weights: Path = WEIGHTS) -> None:
    network = PlainUNet().eval()
    tensors = torch.load(weights, weights_only=True).values()
    network.load_state_dict(dict(zip(network.state_dict(), tensors, strict=True)))
    load = transforms.LoadImage(ensure_channel_first=True)
    pad = transforms.DivisiblePad((8, 8, 1), mode="edge", method="end")
    save = transforms.SaveImage(
        out, output_postfix="", output_ext=".nii", separate_folder=False, print_log=False
    )
    for file in sorted(scans.glob("*.nii*")):
        image = load(file)
        scale, (_, x, y, z) = tissue_level(image), image.shape
        padded = pad(image / scale).as_tensor()
        stacks = torch.cat([padded[..., (torch.arange(z) + k).clamp(0, z - 1)] for k in (-1, 0, 1)])
        inferer = SliceInferer(spatial_dim=2, roi_size=padded.shape[1:3], sw_batch_size=4)
        image.array = inferer(stacks[None], network)[0, :, :x, :y] * scale
        save(image)


def trainer(pairs: list[dict[str, Path]], batch: int, side: int, steps: int) -> SupervisedTrainer:
    keys = ["image", "label"]

    def scaled(pair: dict[str, Tensor]) -> dict[str, Tensor]:
        scale = tissue_level(pair["image"])
        return {key: pair[key] / scale for key in keys}

    recipe = [
        transforms.LoadImaged(keys, ensure_channel_first=True),
        transforms.Lambda(scaled, track_meta=False),
        transforms.RandSpatialCropd(keys, (side, side, 3)),
        transforms.RandFlipd(keys, 0.5, spatial_axis=0),
        transforms.RandRotate90d(keys, 0.75),
        transforms.Lambdad("image", lambda patch: patch[0].permute(2, 0, 1)),
        transforms.Lambdad("label", lambda patch: patch[..., 1]),
    ]
    dataset = CacheDataset(pairs, transforms.Compose(recipe), progress=False)
    draws = torch.utils.data.RandomSampler(dataset, replacement=True, num_samples=batch * steps)
    network = PlainUNet()
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    loader = DataLoader(dataset, batch_size=batch, sampler=draws)
    return SupervisedTrainer(torch.device("cpu"), 1, loader, network, optimizer, nn.L1Loss())


if __name__ == "__main__":
    denoise(*map(Path, sys.argv[1:]))
