"""Scoring a network in training on patches of the subjects that are held out."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from lowpet.training import processes
from lowpet.training.patches import Batch


@torch.no_grad()
def validation_scores(trainer: Any, batches: Sequence[Batch]) -> dict[str, float]:
    trainer.network.eval()
    totals = torch.zeros(3, device=trainer.state.device)
    for whole in batches:
        prediction, batch = trainer.predict(whole)
        error = (prediction[:, :1] - batch["label"]).square().sum()
        energy = batch["label"].square().sum()
        totals += torch.stack([trainer.loss(prediction, batch), error, energy])
    loss, squared_error, squared_label = processes.averaged(totals).tolist()
    return {"val_loss": loss / len(batches), "val_nrmse": math.sqrt(squared_error / squared_label)}
