"""The Wasserstein GAN's iteration (Amirrashedi et al. 2021), as a step of the common trainer."""

from typing import Any

import torch
from torch import Tensor, nn

from lowpet.training.patches import Batch


class AdversarialStep:
    """`critic_steps` updates of the critic, then one of the generator, all on one batch.

    The critic lowers D(denoised) - D(full dose) + `penalty_weight` x `gradient_penalty`. The
    generator lowers -D(denoised) + `mae_weight` x the trainer's own loss.
    """

    def __init__(
        self,
        critic: nn.Module,
        critic_optimizer: torch.optim.Optimizer,
        critic_steps: int = 4,
        penalty_weight: float = 10.0,
        mae_weight: float = 1e5,
    ) -> None:
        self.critic = critic
        self.critic_optimizer = critic_optimizer
        self.critic_steps = critic_steps
        self.penalty_weight = penalty_weight
        self.mae_weight = mae_weight
        self.parts = {"critic": critic, "critic_optimizer": critic_optimizer}

    def __call__(self, trainer: Any, batch: Batch) -> Tensor:
        denoised, batch = trainer.predict(batch)
        for _ in range(self.critic_steps):
            self._train_critic(denoised.detach(), batch["label"])
        loss = self.mae_weight * trainer.loss(denoised, batch) - self.critic(denoised).mean()
        trainer.optimizer.zero_grad()
        loss.backward(inputs=list(trainer.network.parameters()))
        trainer.optimizer.step()
        return loss

    def _train_critic(self, denoised: Tensor, full: Tensor) -> None:
        distance = self.critic(full).mean() - self.critic(denoised).mean()
        loss = self.penalty_weight * gradient_penalty(self.critic, denoised, full) - distance
        self.critic_optimizer.zero_grad()
        loss.backward()
        self.critic_optimizer.step()


def gradient_penalty(critic: nn.Module, denoised: Tensor, full: Tensor) -> Tensor:
    """The mean over slices of (|grad D| - 1)^2, at random points between the two images."""
    between = torch.lerp(full, denoised, torch.rand_like(full[:, :, :1, :1])).requires_grad_()
    (gradient,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (torch.linalg.vector_norm(gradient, dim=(1, 2, 3)) - 1).square().mean()
