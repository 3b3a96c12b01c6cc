"""Replayed steps must be the steps of ``train_step``. On the CPU nothing is replayed."""

import copy
import random

import pytest
import torch
from torch import nn

from monai_adaseg.engines import ReplayedSteps, build_optimizers, train_step
from monai_adaseg.losses import LogBarrierPenalty, SizeConstraintLoss
from monai_adaseg.methods import AdaINDistillation, AdversarialAdaptation, BoundsTerm, ConstrainedAdaptation, SourceOnly
from monai_adaseg.networks import (
    AdaINCodeGenerator,
    AdaINGenerator,
    MultiHeadDiscriminator,
    MultiHeadStyleEncoder,
    OutputDiscriminator,
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Needy(nn.Conv2d):
    def __init__(self, factor):
        super().__init__(1, 2, 1)
        self.factor = factor

    def forward(self, image):
        return super().forward(image) * self.factor(image)


class Ramped(SourceOnly):
    def forward(self, batch, update):
        return {name: self.progress * term for name, term in super().forward(batch, update).items()}


def network():
    return nn.Sequential(nn.Conv2d(1, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.Dropout(), nn.Conv2d(4, 2, 1))


def constrained(**options):
    return ConstrainedAdaptation(network(), {"size": BoundsTerm(SizeConstraintLoss(softmax=True, **options))}, 6, 6)


def adain():
    small = {"image_size": 32, "width": 4, "max_width": 8}
    companions = AdaINCodeGenerator(width=8), MultiHeadStyleEncoder(**small), MultiHeadDiscriminator(**small)
    return AdaINDistillation(AdaINGenerator(width=4, depth=2), *companions, 3, 16, 16, codes=["alternating"])


# Each method, and the fewest and most steps that it replays.
METHODS = {
    "constrained": (constrained, 10, 10),
    "adversarial": (lambda: AdversarialAdaptation(network(), OutputDiscriminator(2, 2), 6, source_steps=6), 10, 10),
    "adain": (adain, 18, 32),
    "steepening barrier": (lambda: constrained(penalty=LogBarrierPenalty()), 5, 5),
    "subclass": (lambda: Ramped(network(), 6), 0, 0),
    "draws on the host": (lambda: SourceOnly(Needy(lambda image: random.random()), 6), 0, 0),
    "reads a value back": (lambda: SourceOnly(Needy(lambda image: image.mean().item()), 6), 0, 0),
}


def terms_of_a_run(method, step, optimizers, device):
    history = []
    while not method.finished:
        torch.manual_seed(len(history))
        random.seed(len(history))
        images = torch.rand(3, 2, 1, 32, 32, device=device)
        target = {"image": images[2], "bounds": 100 * torch.rand(2, 2, 2, device=device).sort().values}
        for optimizer in optimizers.values():
            optimizer.param_groups[0]["lr"] = 0.01 * (len(history) % 3)
        history.append(step({"source": {"image": images[0], "label": images[1].round()}, "target": target}))
    return history


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_replayed_steps_are_plain_steps(name, device):
    torch.manual_seed(0)
    make, fewest, most = METHODS[name]
    plain = make().to(device)
    fast = copy.deepcopy(plain)
    # A large epsilon keeps Adam from magnifying rounding in gradients that are nearly 0.
    first, second = (build_optimizers(method, 0.01, eps=1.0) for method in (plain, fast))
    replayed = ReplayedSteps(fast, second, max_grad_norm=1.0)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        expected = terms_of_a_run(plain, lambda batch: train_step(plain, first, batch, None, 1.0), first, device)
        torch.testing.assert_close(terms_of_a_run(fast, replayed, second, device), expected, rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(list(fast.parameters()), list(plain.parameters()), rtol=1e-3, atol=1e-4)
    assert fewest <= replayed.replays <= most if device == "cuda" else replayed.replays == 0


def test_planning_a_step_does_not_change_it():
    plain = adain()
    planning = copy.deepcopy(plain)
    first, second = (build_optimizers(method, 0.01) for method in (plain, planning))
    for method in (plain, planning):
        method._draw_stay = lambda method=method: method.stage_step % 3 == 0  # the CPU draws latents in between

    def planned_step(batch):
        assert planning.plan_step() is not None
        return train_step(planning, second, batch)

    expected = terms_of_a_run(plain, lambda batch: train_step(plain, first, batch), first, "cpu")
    torch.testing.assert_close(terms_of_a_run(planning, planned_step, second, "cpu"), expected)
