"""The handlers and the evaluator that a bundle may name.

Trained bundles store these names and their arguments.
"""

from lowpet.study.evaluator import CohortEvaluator
from lowpet.tracking.handler import RunHandler
from lowpet.training.adversarial import Adversary
from lowpet.training.budget import Budget
from lowpet.training.checkpoint import Checkpoint
from lowpet.training.processes import ProcessGroup
from lowpet.training.schedule import Scheduler
from lowpet.training.steps import GradientClipper
from lowpet.training.validation import Validator
from lowpet.training.writing import BundleWriter

__all__ = [
    "Adversary",
    "Budget",
    "BundleWriter",
    "Checkpoint",
    "CohortEvaluator",
    "GradientClipper",
    "ProcessGroup",
    "RunHandler",
    "Scheduler",
    "Validator",
]
