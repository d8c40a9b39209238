"""A bundle's evaluator, called on scans in memory."""

from collections.abc import Callable, Generator, Iterable
from typing import Any

from lowpet.inference.scan_frames import Denoising, ScanFrames
from lowpet_data.errors import InputError, causes
from lowpet_data.volume import Volume


class Denoiser:
    """Runs an inference.json on a `Volume`. `build` builds its items, given its `datalist`.

    The result has the scan's grid, units and timing. Voxels that are not finite count as zero and
    come back unchanged.
    """

    def __init__(self, build: Callable[[tuple[str, ...], ScanFrames], list[Any]]) -> None:
        self._frames = ScanFrames()
        built = build(("method", "preprocessing", "postprocessing", "evaluator"), self._frames)
        self.method, self.preprocessing, self.postprocessing, self.evaluator = built
        self.evaluator.logger.disabled = True  # it would print each error a second time
        self.network = self.evaluator.network.eval()
        self.name, self.uses_anatomy = self.method.name, self.method.uses_anatomy
        self.gives_uncertainty = self.method.gives_uncertainty

    def __call__(
        self,
        volume: Volume,
        anatomy: Volume | None = None,
        *,
        strength: float = 1.0,
        counts: float | None = None,
    ) -> Volume:
        """`strength` blends the input (0) with the result (1).

        `counts`, a static scan's detected events, is ignored by a method that has no use for it.
        """
        denoising = Denoising(self.method, volume, anatomy, strength=strength, counts=counts)
        self.run([denoising])
        return denoising.results[0]

    def with_uncertainty(
        self, volume: Volume, anatomy: Volume | None = None, *, strength: float = 1.0
    ) -> tuple[Volume, Volume]:
        """The denoised scan, and the standard deviation of each voxel's error."""
        denoising = Denoising(self.method, volume, anatomy, strength=strength, uncertainty=True)
        self.run([denoising])
        return denoising.results[0], denoising.results[1]

    def run(self, scans: Iterable[Denoising]) -> None:
        # A generator can be closed, which frees whatever `scans` holds if the run is cut short.
        state, pending = self.evaluator.state, _each(scans)
        self._frames.scans = pending
        state.epoch_length = None  # the engine would expect as many frames as it had last time
        try:
            self.evaluator.run()
        except RuntimeError as error:  # MONAI wraps a transform's errors in its own
            ours = (cause for cause in causes(error) if isinstance(cause, InputError | OSError))
            raise next(ours, error) from None
        finally:
            pending.close()
            state.batch, state.output, self._frames.scans = None, None, ()
        self._frames.require_saved()


def _each(scans: Iterable[Denoising]) -> Generator[Denoising, None, None]:
    yield from scans
