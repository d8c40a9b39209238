"""The Wasserstein GAN of Amirrashedi et al. 2021, as a handler of MONAI's supervised trainer."""

import torch
from monai.engines import IterationEvents, SupervisedTrainer
from torch import Tensor, nn

from lowpet.training.losses import middle


class Adversary:
    """Updates the critic `critic_steps` times on each batch, and then adds its score to the loss.

    The critic lowers D(denoised) - D(full dose) + `penalty_weight` x `gradient_penalty`. The
    network lowers -D(denoised) + `mae_weight` x the trainer's own loss.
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

    def attach(self, engine: SupervisedTrainer) -> None:
        self.critic.to(engine.state.device)
        engine.add_event_handler(IterationEvents.LOSS_COMPLETED, self._judge)

    def _judge(self, engine: SupervisedTrainer) -> None:
        output = engine.state.output
        denoised = output["pred"][:, :1]
        self.critic.requires_grad_(True)
        for _ in range(self.critic_steps):
            self._train_critic(denoised.detach(), middle(output["label"], denoised))
        self.critic.requires_grad_(False)
        output["loss"] = self.mae_weight * output["loss"] - self.critic(denoised).mean()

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
