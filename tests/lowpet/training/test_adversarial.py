import pytest
import torch
from monai.engines import SupervisedTrainer
from torch import nn

from lowpet.networks.critic import Critic
from lowpet.training.adversarial import Adversary, gradient_penalty
from lowpet_data.errors import InputError


def test_the_penalty_of_a_linear_critic_is_its_slopes_distance_from_one():
    slopes = torch.rand(1, 1, 4, 5, 1)
    images = torch.rand(2, 3, 1, 4, 5, 2)
    penalty = gradient_penalty(lambda patches: (patches * slopes).sum((1, 2, 3)), *images)
    assert penalty.item() == pytest.approx((slopes.norm().item() - 1) ** 2, rel=1e-5)


def test_the_critic_alone_pulls_the_generator_towards_the_full_dose():
    torch.manual_seed(0)
    generator, critic = nn.Conv3d(1, 1, 1), Critic(8, widths=(4, 8), dense=8)
    nn.init.zeros_(generator.bias)
    batch = {"image": torch.zeros(4, 1, 8, 8, 1), "label": torch.ones(4, 1, 8, 8, 1)}
    critic_optimizer = torch.optim.Adam(critic.parameters(), 1e-2)
    adversary = Adversary(critic, critic_optimizer, penalty_weight=0.1, mae_weight=0)
    optimizer = torch.optim.Adam(generator.parameters(), 1e-2)
    SupervisedTrainer(
        "cpu", 30, [batch], generator, optimizer, nn.L1Loss(), train_handlers=[adversary]
    ).run()
    assert critic(batch["label"]).mean() > critic(batch["image"]).mean()
    assert generator.bias.item() > 0.15
    assert critic_optimizer.state[critic.layers[0].weight]["step"] == 4 * 30


@pytest.mark.parametrize(("norm", "tied"), [("none", False), ("batch", True)])
def test_only_batch_norm_ties_one_slices_score_to_the_others(norm, tied):
    critic, patches = Critic(9, widths=(4, 8), dense=8, norm=norm), torch.rand(4, 1, 9, 9, 1)
    assert torch.allclose(critic(patches)[:2], critic(patches[:2]), atol=1e-6) != tied


def test_an_unknown_norm_is_refused():
    with pytest.raises(InputError, match="batch"):
        Critic(8, norm="layer")
