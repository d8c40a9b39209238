"""How close an image is to its reference: over the body, and lesion by lesion."""

from lowpet.metrics.lesions import LesionFigures, LesionReader
from lowpet.metrics.scores import HIGHER_IS_BETTER, nrmse, score

__all__ = ["HIGHER_IS_BETTER", "LesionFigures", "LesionReader", "nrmse", "score"]
