"""The methods' terms against their formulas, and what each update may change."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from monai.networks.nets import UNet
from torch import nn

from monai_adaseg.engines import build_optimizers, train_step
from monai_adaseg.losses import LogBarrierPenalty, SizeConstraintLoss
from monai_adaseg.methods import (
    AdversarialAdaptation,
    BoundsTerm,
    ClassRatioTerm,
    ConstrainedAdaptation,
    EntropyTerm,
    HardView,
    PseudoLabeller,
    SelfTraining,
)
from monai_adaseg.methods.schedules import tenfold_drops, warm_cosine
from monai_adaseg.networks import ENet, OutputDiscriminator


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return {
        "source": {"image": torch.randn(2, 1, 32, 32), "label": torch.randint(2, (2, 1, 32, 32))},
        "target": {"image": torch.randn(1, 1, 32, 48), "bounds": torch.tensor([[[0, torch.inf], [10.0, 20.0]]])},
    }


def size_term(weight=2.5):
    return BoundsTerm(SizeConstraintLoss(softmax=True, include_background=False), weight)


def test_a_constrained_step_descends_equation_2(batch):
    network = nn.Conv2d(1, 2, 3, padding=1)
    reference = copy.deepcopy(network)
    size = reference(batch["target"]["image"]).softmax(1)[0, 1].sum()
    loss = F.cross_entropy(reference(batch["source"]["image"]), batch["source"]["label"][:, 0])
    (loss + 2.5 * (size - 20) ** 2 / (32 * 48)).backward()

    method = ConstrainedAdaptation(network, {"size": size_term()}, adapt_steps=1)
    train_step(method, {"network": torch.optim.SGD(network.parameters(), 0.01)}, batch)
    torch.testing.assert_close(network.weight, reference.weight - 0.01 * reference.weight.grad)
    assert method.finished


def test_a_barrier_steepens_with_each_step_and_is_part_of_the_state(batch):
    loss = SizeConstraintLoss(softmax=True, penalty=LogBarrierPenalty(t=1, growth=2))
    method = ConstrainedAdaptation(nn.Conv2d(1, 2, 1), {"size": BoundsTerm(loss)}, adapt_steps=3)
    while not method.finished:
        train_step(method, build_optimizers(method, 0.1), batch)
    assert method.state_dict()["target_terms.size.loss.penalty.t"] == 8


def test_the_two_domains_never_share_batch_statistics(batch):
    network = nn.Sequential(nn.BatchNorm2d(1), nn.Conv2d(1, 2, 1))
    method = ConstrainedAdaptation(network, {"size": size_term()}, adapt_steps=1)
    before = method(batch, "network")
    batch["target"]["image"] += 100
    for name, term in method(batch, "network").items():
        torch.testing.assert_close(term, before[name], rtol=1e-3, atol=0)


@pytest.mark.parametrize("frozen", ["network", "discriminator"])
def test_each_adversarial_update_moves_its_own_network_by_its_own_loss(frozen, batch):
    method = AdversarialAdaptation(nn.Conv2d(1, 2, 1), OutputDiscriminator(2, 2, 4), adapt_steps=1, weight=0.3)
    reference = copy.deepcopy(method)
    logits, target = (reference.network(batch[domain]["image"]) for domain in ("source", "target"))
    of_source, of_target = (reference.discriminator(each.softmax(1)).sigmoid() for each in (logits, target))
    if frozen == "network":
        moved, loss = "discriminator", -0.5 * (of_source.log().mean() + (1 - of_target).log().mean())
    else:
        moved, loss = "network", F.cross_entropy(logits, batch["source"]["label"][:, 0]) - 0.3 * of_target.log().mean()
    loss.backward()

    groups = method.parameter_groups()
    train_step(method, {name: torch.optim.SGD(groups[name], float(name == moved)) for name in groups}, batch)
    for after, before in zip(groups[moved], reference.parameter_groups()[moved], strict=True):
        torch.testing.assert_close(after, before - before.grad)


def test_entropy_and_class_ratio_match_their_formulas():
    logits = torch.tensor([0.0, np.log(3)]).view(1, 2, 1, 1).expand(1, 2, 100, 100)
    assert EntropyTerm(2)(logits, {}) == pytest.approx(-2 * (0.25 * np.log(0.25) + 0.75 * np.log(0.75)))
    tight, loose = ({"bounds": torch.tensor([[[0, torch.inf], [1000, upper]]])} for upper in (4000, 8000))
    assert ClassRatioTerm()(logits, tight) == pytest.approx(0.25 * np.log(0.25 / 0.6) + 0.75 * np.log(0.75 / 0.4), 1e-3)
    assert ClassRatioTerm()(logits, loose) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("fixed", [False, True])
def test_a_teacher_gets_no_gradient_and_only_an_averaged_one_moves(fixed, batch):
    teacher = nn.Conv2d(1, 2, 1) if fixed else None
    method = SelfTraining(nn.Conv2d(1, 2, 1), PseudoLabeller(), HardView([]), teacher=teacher, adapt_steps=5)
    start, optimizers = method.teacher.module.weight.clone(), build_optimizers(method, 0.1)
    while not method.finished:
        train_step(method, optimizers, batch)
    assert method.teacher.module.weight.grad is None
    assert torch.equal(method.teacher.module.weight, start) == fixed
    assert not torch.equal(method.teacher.module.weight, method.network.weight)


def test_without_a_decay_the_teacher_stays_the_source_model(batch):
    method = SelfTraining(nn.Conv2d(1, 2, 1), PseudoLabeller(), HardView([]), decay=None, source_steps=2, adapt_steps=3)
    optimizers, weights = build_optimizers(method, 0.1), []
    while not method.finished:
        train_step(method, optimizers, batch)
        weights.append(method.network.weight.clone())
    assert [torch.equal(method.teacher.module.weight, each) for each in weights] == [False, True, False, False, False]


@pytest.mark.parametrize("network", [lambda: ENet(2, 1, 2), lambda: UNet(2, 1, 2, (4, 8), (2,))])
@pytest.mark.parametrize("kind", ["constrained", "entropy", "adversarial"])
def test_a_step_neither_leaves_its_device_nor_waits_for_it(kind, network, batch):
    """A tensor on the meta device has no values, so reading one, or mixing it with another device's, raises."""
    terms = {"size": size_term()} if kind == "constrained" else {"entropy": EntropyTerm(), "ratio": ClassRatioTerm()}
    if kind == "adversarial":
        method = AdversarialAdaptation(network(), OutputDiscriminator(2, 2, 4), adapt_steps=2).to("meta")
    else:
        method = ConstrainedAdaptation(network(), terms, adapt_steps=2).to("meta")
    optimizers = {name: torch.optim.Adam(group) for name, group in method.parameter_groups().items()}
    moved = {domain: {key: value.to("meta") for key, value in part.items()} for domain, part in batch.items()}
    assert all(term.is_meta for term in train_step(method, optimizers, moved, max_grad_norm=1.0).values())


def test_schedules():
    assert [warm_cosine(share, peak=2) for share in (0, 0.05, 0.525, 1)] == pytest.approx([0.2, 2, 1, 0])
    assert [tenfold_drops(share) for share in (0.5, 0.6, 0.8)] == pytest.approx([1, 0.1, 0.01])
