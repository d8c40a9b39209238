"""What a step needs to know of a voxel's wide surroundings."""

from torch import Tensor

from lowpet.steps.resampling import wide_mean


class Means:
    """Of a frame that is held whole. A frame in tiles has another kind, with the same answers."""

    def __init__(self) -> None:
        pass  # TorchScript needs it

    def wide(self, image: Tensor, sigma: int) -> Tensor:
        return wide_mean(image, sigma)

    def of_slices(self, image: Tensor) -> Tensor:
        return image.mean(2, keepdim=True).mean(3, keepdim=True)

    def require(self) -> None:
        """To be called between asking for means and using them: tiles first have to gather them."""
