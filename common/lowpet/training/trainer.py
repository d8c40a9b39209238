"""The one training path for networks."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, nn
from tqdm import tqdm

from lowpet.bundles import open_bundle
from lowpet.bundles.weights import load_weights
from lowpet.bundles.writing import BundleWriter
from lowpet.tracking.handler import ScoreEvents
from lowpet.training import processes
from lowpet.training.budget import Budget
from lowpet.training.checkpoint import Checkpoint
from lowpet.training.patches import Batch, PatchSampler
from lowpet.training.schedule import CosineSchedule
from lowpet.training.steps import PatchInferer, SupervisedStep, centre_cropped
from lowpet.training.validation import validation_scores
from lowpet_data.errors import InputError

_STEPS_PER_LOSS_CHECK = 20


class Trainer(SupervisedTrainer):
    """Trains for `max_epochs` x `epoch_length` steps or for `minutes`, whichever ends first.

    It writes the weights with the lowest validation loss into a new bundle. `init` names a bundle
    whose weights to start from. `step` is what one iteration does; if it has `parts` (modules and
    optimisers by name), they are saved, scheduled and shared between processes like the network's.

    Batch norms keep their statistics from `freeze_norms_after` of the way on: one hot bladder sways
    a batch's statistics so much that a network trained on them to the end fails without them.
    """

    def __init__(
        self,
        *,
        device: torch.device | str,
        network: Any,
        sampler: PatchSampler,
        optimizer: torch.optim.Optimizer,
        loss_function: Callable[..., Tensor],
        writer: BundleWriter,
        max_epochs: int,
        epoch_length: int,
        minutes: float | None = None,
        schedule: Callable[[float], float] | None = None,
        inferer: Inferer | None = None,
        step: Callable[["Trainer", Batch], Tensor] | None = None,
        init: Path | str | None = None,
        freeze_norms_after: float = 1.0,
        validation_batches: int = 4,
        train_handlers: Sequence[Any] = (),
    ) -> None:
        if min(max_epochs, epoch_length) < 1:
            raise InputError("epochs and steps_per_epoch must each be 1 or more")
        device = torch.device(device)
        processes.join_processes(device)
        self.step = step or SupervisedStep()
        super().__init__(
            device,
            max_epochs,
            sampler,
            network.to(device),
            optimizer,
            loss_function,
            epoch_length,
            iteration_update=self._iterate,
            inferer=inferer or PatchInferer(),
            event_names=[ScoreEvents],
            train_handlers=train_handlers,
            decollate=False,
        )
        self.logger.disabled = True  # it would print each error a second time
        self.sampler, self.writer, self.minutes = sampler, writer, minutes
        self.budget = Budget(max_epochs * epoch_length, minutes, device)
        self.freeze_norms_after = freeze_norms_after
        self._norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]
        self.schedule = schedule or CosineSchedule()
        self.init = open_bundle(init) if init else None
        if self.init:
            load_weights(network, self.init.folder)
        self.validation = sampler.validation_batches(validation_batches)
        parts = {"network": network, "optimizer": optimizer, **getattr(self.step, "parts", {})}
        self._optimizers = [p for p in parts.values() if isinstance(p, torch.optim.Optimizer)]
        self.parameters = self._describe()
        identity = {**self.parameters, "minutes": None, "seen": sampler.dataset.fingerprints}
        self._prepare(parts)
        self.checkpoint = Checkpoint(writer.folder, repr(identity), parts)
        self.record: dict[str, Any] = {}
        self.add_event_handler(Events.STARTED, self._start)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._advance)

    def predict(self, batch: Batch) -> tuple[Tensor, Batch]:
        """The network's output, and the batch cut to its size. A GPU computes in bfloat16."""
        device = self.state.device
        with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda"):
            prediction = self.inferer(batch["image"], self.network)
        return prediction.float(), centre_cropped(batch, prediction.shape[2:])

    def loss(self, prediction: Tensor, batch: Batch) -> Tensor:
        """The loss against the label. A loss with `needs` also gets those entries of the batch."""
        extras = {name: batch[name] for name in getattr(self.loss_function, "needs", ())}
        return self.loss_function(prediction, batch["label"], **extras)

    def _describe(self) -> dict[str, Any]:
        network: Any = self.network
        dataset = self.sampler.dataset
        settings = {**vars(self.loss_function), **vars(self.step)}
        return {
            **{f"network.{k.strip('_')}": value for k, value in network.definition.items()},
            **{f"step.{k}": v for k, v in settings.items() if type(v) in (int, float)},
            "loss": type(self.loss_function).__name__,
            "optimizer": type(self.optimizer).__name__,
            "learning_rate": self.optimizer.defaults["lr"],
            "batch_size": self.sampler.batch_size,
            "patch_size": list(self.sampler.size),
            "max_steps": self.state.max_epochs * self.state.epoch_length,
            "minutes": self.minutes,
            "seed": self.sampler.seed,
            "target": dataset.target,
            "init": self.init.method if self.init else None,
            "cohort_subjects": len(dataset.fingerprints),
            "training_images": len(dataset),
        }

    def _prepare(self, parts: dict[str, Any]) -> None:
        for part in parts.values():
            if isinstance(part, nn.Module):
                part.to(self.state.device)
                for parameter in part.parameters():
                    parameter.data.copy_(processes.averaged(parameter.data.contiguous()))
        for optimizer in self._optimizers:
            processes.share_gradients(optimizer)

    def _start(self) -> None:
        torch.backends.cudnn.benchmark = True
        self.standing = standing = self.checkpoint.load()
        self.sampler.restart(step=standing.step, rank=self.state.rank)
        self.state.iteration = standing.step
        self._losses: list[Tensor] = []
        if self.init and not standing.step:
            self._validate()  # so that fine-tuning never returns worse weights than it was given
        self._bar = tqdm(
            desc=f"Training {self.writer.source.method}",
            total=1.0,
            bar_format="{l_bar}{bar}| {elapsed}{postfix}",
            disable=bool(self.state.rank) or None,
        )
        self.budget.start(standing.step, standing.seconds)

    def _iterate(self, _: Any, batch: Batch) -> dict[str, Tensor]:
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group.setdefault("peak", group["lr"]) * self.schedule(
                    self.budget.progress
                )
        self.network.train()
        if self.budget.progress >= self.freeze_norms_after:
            for norm in self._norms:
                norm.eval()
        return {"loss": self.step(self, batch).detach()}

    def _advance(self) -> None:
        standing, budget = self.standing, self.budget
        standing.step += 1
        budget.measure(standing.step)
        standing.seconds = budget.seconds
        self._losses.append(self.state.output["loss"])
        self._bar.update(budget.progress - self._bar.n)
        if budget.validation_is_due or len(self._losses) % _STEPS_PER_LOSS_CHECK == 0:
            self._check_loss()
        if budget.validation_is_due:
            self._validate()
            if self.state.rank == 0:
                self.checkpoint.save(standing)
            budget.count_validation(standing.step)
            self._losses = []
        if budget.is_spent:
            self._finish()

    def _check_loss(self) -> None:
        loss = processes.averaged(torch.stack(self._losses).mean()).item()
        if not math.isfinite(loss):
            self.checkpoint.remove()
            raise InputError(
                f"the training loss is {loss} by step {self.standing.step}: lower learning_rate, "
                "and check the cohort's images for extreme values"
            )
        self.state.metrics["train_loss"] = loss
        self._bar.set_postfix(step=self.standing.step, loss=f"{loss:.4g}", refresh=False)

    def _validate(self) -> None:
        scores = validation_scores(self, self.validation)
        self.standing.keep_if_best(scores, self.network)
        self.state.metrics |= {**scores, "learning_rate": self.optimizer.param_groups[0]["lr"]}
        self.fire_event(ScoreEvents.SCORED)

    def _finish(self) -> None:
        self._bar.close()
        standing, network = self.standing, self.network
        if not standing.best_weights:
            self.checkpoint.remove()
            raise InputError("the validation loss was never finite: lower learning_rate")
        seen = self.init.training.get("subjects", []) if self.init else []
        self.record = {
            **{name: self.parameters[name] for name in ("cohort_subjects", "target", "init")},
            "training_images": len(self.sampler.dataset),
            "steps": standing.step,
            "batch_size": self.sampler.batch_size,
            "minutes": standing.seconds / 60,
            "device": self.state.device.type,
            "best_step": standing.best_step,
            **standing.best_scores,
            **self.sampler.centres.notes,
        }
        if self.state.rank == 0:
            subjects = sorted({*seen, *self.sampler.dataset.fingerprints})
            definitions = {"network_def": network.definition}
            record = {**self.record, "subjects": subjects}
            self.writer.write(definitions, record, standing.best_weights)
            self.checkpoint.remove()
        processes.leave_processes()
        self.terminate()
