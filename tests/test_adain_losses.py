from contextlib import nullcontext

import numpy as np
import pytest
import torch

from monai_adaseg.errors import InputError
from monai_adaseg.losses import (
    CycleConsistencyLoss,
    LogisticAdversarialLoss,
    R1PenaltyLoss,
    SelfConsistencyLoss,
    StyleDiversityLoss,
    StyleReconstructionLoss,
)
from monai_adaseg.losses.second_order import PenalisedConvolutions

REDUCTIONS = {"mean": np.mean, "sum": np.sum, "none": np.asarray}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    ("loss", "sign", "target_learns"),
    [
        (StyleReconstructionLoss, 1, True),
        (CycleConsistencyLoss, 1, True),
        (StyleDiversityLoss, -1, False),
        (SelfConsistencyLoss, 1, False),
    ],
)
def test_absolute_differences_match_their_equations(loss, sign, target_learns, reduction):
    a, b = (torch.randn(2, 3, 4, 5, requires_grad=True) for _ in range(2))
    value = loss(reduction)(a, b)
    expected = sign * REDUCTIONS[reduction](np.abs(a.detach().numpy() - b.detach().numpy()))
    np.testing.assert_allclose(value.detach(), expected, rtol=1e-5)
    value.sum().backward()
    assert a.grad.all()
    assert (b.grad is not None) == target_learns


def test_shapes_are_never_broadcast():
    with pytest.raises(InputError, match=r"\(2, 2, 4\) and \(2, 1, 4\)"):
        SelfConsistencyLoss()(torch.zeros(2, 2, 4), torch.zeros(2, 1, 4))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_adversarial_loss_matches_equation_6(reduction):
    logits, loss = torch.randn(3, 1, 2, 2), LogisticAdversarialLoss(reduction)
    realness = 1 / (1 + np.exp(-logits.numpy()))
    np.testing.assert_allclose(loss(logits, True), REDUCTIONS[reduction](-np.log(realness)), rtol=1e-5)
    np.testing.assert_allclose(loss(logits, False), REDUCTIONS[reduction](-np.log(1 - realness)), rtol=1e-5)


def test_a_confidently_rejected_image_keeps_its_gradient():
    logit = torch.tensor([-200.0], dtype=torch.bfloat16, requires_grad=True)
    LogisticAdversarialLoss()(logit, True).backward()
    assert logit.grad.item() == -1


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_r1_matches_a_known_gradient_and_trains_the_discriminator(reduction):
    images, weight = torch.randn(3, 1, 4, 5, requires_grad=True), torch.tensor(1.5, requires_grad=True)
    penalty = R1PenaltyLoss(reduction)(weight * images.square(), images)
    gradient = 2 * 1.5 * images.detach().numpy() / 20  # of the mean of 20 verdicts
    expected = REDUCTIONS[reduction](0.5 * np.square(gradient).sum((1, 2, 3)))
    np.testing.assert_allclose(penalty.detach(), expected, rtol=1e-5)
    penalty.sum().backward()
    assert weight.grad.item() == pytest.approx(2 * expected.sum() / 1.5, rel=1e-4)


def test_r1_says_when_the_images_track_no_gradient():
    with pytest.raises(InputError, match="requires_grad_"):
        R1PenaltyLoss()(torch.zeros(2), torch.zeros(2, 1, 4, 4))


@pytest.mark.parametrize("seed", range(8))
def test_penalised_convolutions_give_torchs_own_gradients(seed):
    torch.manual_seed(seed)
    dims, (size, stride, dilation, groups) = 2 + seed % 2, torch.randint(1, 4, (4,)).tolist()
    kind = {2: torch.nn.Conv2d, 3: torch.nn.Conv3d}[dims]
    layers = kind(6, 6, size, stride, seed % 3, dilation, groups), torch.nn.Tanh(), kind(6, 1, 3, padding="same")
    network = torch.nn.Sequential(*layers).double()
    images = torch.randn(2, 6, *torch.randint(8, 12, (dims,)).tolist(), dtype=torch.float64, requires_grad=True)

    def gradients(mode):
        with mode:
            verdict = network(images)
        loss = verdict.square().mean() + 1000 * R1PenaltyLoss()(verdict, images)
        return torch.autograd.grad(loss, [images, *network.parameters()])

    torch.testing.assert_close(gradients(PenalisedConvolutions()), gradients(nullcontext()))
