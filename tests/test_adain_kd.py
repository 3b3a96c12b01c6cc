import contextlib
import copy
import io

import pytest
import torch
import torch.nn.functional as F
from monai.transforms import RandAffined, RandFlipd

from monai_adaseg.engines.step import train_step
from monai_adaseg.errors import InputError
from monai_adaseg.losses import SizeConstraintLoss
from monai_adaseg.methods.adain_kd import MASK, SELF, SOURCE, TARGET, AdaINDistillation
from monai_adaseg.methods.adain_kd_views import HardView, TwoPathTeacher
from monai_adaseg.methods.terms import BoundsTerm
from monai_adaseg.networks import (
    AdaINCodeGenerator,
    AdaINGenerator,
    ENet,
    MultiHeadDiscriminator,
    MultiHeadStyleEncoder,
)
from monai_adaseg.priors.anatomy import Anatomy
from monai_adaseg.priors.regions import RegionPrior

ONE_REGION = Anatomy(None, [RegionPrior([1, 1])])

GENERATORS = {"network", "code_generator", "style_encoder"}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def small_method(dims=2, classes=2, network=None, **settings):
    return AdaINDistillation(
        network or AdaINGenerator(dims, 1, classes, width=4, max_width=8, depth=2, bottleneck_blocks=0),
        AdaINCodeGenerator(width=16),
        MultiHeadStyleEncoder(dims, mask_channels=classes, image_size=8, width=4),
        MultiHeadDiscriminator(dims, image_size=8, width=4),
        **{"joint_steps": 2, "distil_steps": 2, **settings},
    )


def fast_settings():
    return {
        "source_steps": 1,
        "codes": ["alternating"],
        "auxiliary_batch_size": 1,
        "weights": {"keep_mask": 1, "translated": 1, "mask_cycle": 1},
        "hard_view": HardView([RandAffined(["image", "label"], prob=1, rotate_range=0.3)]),
        "teacher": TwoPathTeacher(anatomy=ONE_REGION),
    }


def make_batch(source=(16, 16), target=(16, 16), count=2, classes=2):
    return {
        "source": {"image": torch.randn(count, 1, *source), "label": torch.randint(classes, (count, 1, *source))},
        "target": {"image": torch.randn(count, 1, *target), "bounds": torch.ones(count, classes, 2)},
    }


def optimizers_of(method):
    return {name: torch.optim.Adam(group, 1e-3) for name, group in method.parameter_groups().items()}


def train(method, batch, steps, optimizers=None, **options):
    optimizers = optimizers or optimizers_of(method)
    return [train_step(method, optimizers, batch, **options) for _ in range(steps)]


def with_constant_codes(method):
    """Each head then gives one known code, whatever the latent."""
    with torch.no_grad():
        for output in method.code_generator.outputs:
            output.weight.zero_()
            output.bias.normal_()
        for parameter in method.network.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return [output.bias.detach() for output in method.code_generator.outputs]


def test_each_update_changes_only_its_own_networks():
    method, changes = small_method(source_steps=1, joint_steps=1, distil_steps=1), []
    groups, optimizers = method.parameter_groups(), optimizers_of(method)
    snapshots = []

    def snapshot(_, arguments):
        values = {name: torch.cat([p.detach().flatten() for p in group]) for name, group in groups.items()}
        snapshots.append((arguments[1], values))

    method.register_forward_pre_hook(snapshot)
    train(method, make_batch(), 3, optimizers)
    snapshot(None, (None, None))
    for (update, before), (_, after) in zip(snapshots, snapshots[1:], strict=False):  # noqa: RUF007
        changes.append((update, {name for name in groups if not torch.equal(before[name], after[name])}))
    step = [
        ("translate_latent", GENERATORS),
        ("discriminate_latent", {"discriminator"}),
        ("translate_reference", {"network"}),
        ("discriminate_reference", {"discriminator"}),
        ("segment", GENERATORS),
    ]
    assert changes == [("segment", {"network"}), *step, *step]
    assert all(parameter.grad is None for parameter in method.parameters())


def test_translation_terms_match_their_equations():
    method, batch = small_method(same_domain_share=0), make_batch()
    codes = with_constant_codes(method)
    terms = {**method(batch, "translate_latent"), **method(batch, "discriminate_latent")}
    G, S, D = method.network, method.style_encoder, method.discriminator
    expected = dict.fromkeys(["adversarial", "style", "cycle", "diversity", "real", "fake", "r1"], 0.0)
    for domain, here, there in (("source", SOURCE, TARGET), ("target", TARGET, SOURCE)):
        x = batch[domain]["image"].clone().requires_grad_()
        fake = G.decode_image(G.encode(x), codes[there])
        expected["adversarial"] += -D(fake)[:, there].sigmoid().log().mean() / 2
        expected["style"] += (codes[there] - S(fake)[:, there]).abs().mean() / 2
        expected["cycle"] += 2 * (x - G.decode_image(G.encode(fake), S(x)[:, here])).abs().mean() / 2
        expected["real"] += -D(x)[:, here].sigmoid().log().mean() / 2
        expected["fake"] += -(1 - D(fake)[:, there].sigmoid()).log().mean() / 2
        (slope,) = torch.autograd.grad(D(x)[:, here].mean((1, 2)).sum(), x)
        expected["r1"] += slope.square().sum() / len(x) / 2 / 2
    assert {k: v.item() for k, v in terms.items()} == pytest.approx(
        {k: torch.as_tensor(v).item() for k, v in expected.items()}, rel=1e-3, abs=1e-5
    )


def test_diversity_is_rewarded_and_fades_over_the_joint_stage():
    method, batch, values = small_method(joint_steps=4), make_batch(), []
    for method.stage_step in (0, 3):
        torch.manual_seed(1)
        values.append(method(batch, "translate_latent")["diversity"].item())
    assert values[0] < 0
    assert values[1] == pytest.approx(values[0] / 4)


def test_segmentation_and_distillation_terms_match_their_equations():
    method, batch = small_method(joint_steps=0), make_batch()
    codes, G = with_constant_codes(method), method.network
    x, y = batch["source"]["image"], batch["target"]["image"]

    def segment(image, code=None):
        return G.decode_mask(G.encode(image, code))

    normal_looking = G.decode_image(G.encode(y), codes[SOURCE]).clamp(-1, 1)
    expected = {
        "segmentation": 5 * F.cross_entropy(segment(x), batch["source"]["label"][:, 0]),
        "mask_style": (codes[MASK] - method.style_encoder(segment(x).softmax(1), True)[:, MASK]).abs().mean(),
        "intra": (segment(x, codes[SELF]) - segment(x)).abs().mean(),
        "inter": 10 * (segment(normal_looking) - segment(y, codes[SELF])).abs().mean(),
    }
    torch.testing.assert_close(method(batch, "segment"), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("teacher", [None, TwoPathTeacher()], ids=["paper", "two_path"])
def test_no_gradient_reaches_the_teacher(teacher):
    method, batch = small_method(joint_steps=0, teacher=teacher), make_batch()
    codes, G = with_constant_codes(method), method.network
    terms = method(batch, "segment")
    terms["inter"].backward()
    teacher_only = [G.image_head, method.average, method.average_codes, method.style_encoder]
    assert all(parameter.grad is None for module in teacher_only for parameter in module.parameters())
    assert [bool(output.bias.grad.any()) for output in method.code_generator.outputs] == [False, False, False, True]

    x = batch["source"]["image"]
    student_alone = F.l1_loss(G.decode_mask(G.encode(x, codes[SELF])), G.decode_mask(G.encode(x)).detach())
    gradients = [
        torch.autograd.grad(loss, G.stem.weight) for loss in (method(batch, "segment")["intra"], student_alone)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ({"segmentation": 0, "mask_style": 0}, set()),
        ({"mask_style": 0}, {"segmentation"}),
        ({}, {"segmentation", "mask_style"}),
        ({"mask_cycle": 2}, {"segmentation", "mask_style", "mask_cycle"}),
    ],
    ids="abcd",
)
def test_the_ablations_of_table_5(weights, expected):
    (logged,) = train(small_method(distil_steps=0, weights=weights), make_batch(), 1)
    assert {name.removeprefix("segment/") for name in logged if name.startswith("segment/")} == expected


def test_one_full_step_at_the_papers_size():
    networks = AdaINGenerator(), AdaINCodeGenerator(), MultiHeadStyleEncoder(), MultiHeadDiscriminator()
    method = AdaINDistillation(*networks, joint_steps=0)  # a distillation step makes every update
    before = [next(network.parameters()).clone() for network in networks]
    (logged,) = train(method, make_batch((256, 256), (256, 256), count=1), 1)
    assert {"segment/inter", "translate_reference/cycle", "discriminate_latent/r1"} <= set(logged)
    assert all(value.isfinite() for value in logged.values())
    assert not any(torch.equal(old, next(new.parameters())) for old, new in zip(before, networks, strict=True))


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
@pytest.mark.parametrize("shapes", [((16, 12), (9, 20)), ((8, 12, 8), (5, 8, 14))], ids=["2d", "3d"])
def test_every_term_runs_on_domains_of_different_shapes(shapes, dtype):
    size = BoundsTerm(SizeConstraintLoss(softmax=True, include_background=False))
    method = small_method(len(shapes[0]), classes=3, target_terms={"size": size}, **fast_settings())
    logs = train(method, make_batch(*shapes, classes=3), 5, autocast_dtype=dtype)
    assert method.finished
    assert ["segment/size" in logged for logged in logs] == [False, False, False, True, True]
    assert all(value.isfinite() for logged in logs for value in logged.values())


def test_a_step_never_reads_a_value_back_from_the_device(monkeypatch):
    # Meta tensors hold no values, so any read raises. That device has no autocast to switch off.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    method = small_method(source_steps=1, joint_steps=1, weights={"keep_mask": 1, "translated": 1}).to("meta")
    batch = make_batch()
    batch["source"]["label"] = torch.rand(2, 2, 16, 16)
    batch = {domain: {key: value.to("meta") for key, value in items.items()} for domain, items in batch.items()}
    optimizers = {name: torch.optim.SGD(group) for name, group in method.parameter_groups().items()}
    assert train(method, batch, 3, optimizers)[-1]["segment/inter"].is_meta


def test_resuming_at_any_step_is_exact():
    batch = make_batch()

    def finish(method, optimizers, start):
        saved = []
        for step in range(start, 5):
            file = io.BytesIO()
            torch.save([method.state_dict(), {name: each.state_dict() for name, each in optimizers.items()}], file)
            saved.append(io.BytesIO(file.getvalue()))
            if start:
                method.exported_network()  # as validation does, which must leave no trace
            torch.manual_seed(step)
            train_step(method, optimizers, batch)
        return saved, method.exported_network().state_dict()

    method = small_method(**fast_settings())
    checkpoints, expected = finish(method, optimizers_of(method), 0)
    for step, file in enumerate(checkpoints):
        method = small_method(**fast_settings())
        optimizers = optimizers_of(method)
        state, optimizer_states = torch.load(file, weights_only=True)
        method.load_state_dict(state)
        for name, optimizer in optimizers.items():
            optimizer.load_state_dict(optimizer_states[name])
        torch.testing.assert_close(finish(method, optimizers, step)[1], expected, atol=0, rtol=0)


def test_the_export_is_a_plain_generator_with_the_codes_of_table_1():
    method, batch = small_method(), make_batch()
    train(method, batch, 2)
    assert not method.exported_network().stored_code.any()
    train(method, batch, 2)
    exported = method.exported_network()
    assert exported.state_dict().keys() == method.network.state_dict().keys()
    assert not torch.equal(exported.stem.weight, method.network.stem.weight)
    learnt = {"seg": [0, 0], "seg_dummy": [0, 1], "to_source": [0, 1], "to_target": [0, 1], "self": [1, 0]}
    assert {name: exported.prebuilt_code(name).any(1).tolist() for name in learnt} == learnt
    assert torch.equal(exported.stored_code, exported.prebuilt_code("self"))


def test_a_trained_generator_keeps_its_masks_and_translations():
    first, batch = small_method(), make_batch()
    train(first, batch, 4)
    trained, image = copy.deepcopy(first.exported_network()), batch["target"]["image"]
    second = small_method()
    second.network.load_state_dict(trained.state_dict())
    for name in ("seg", "self", "to_source", "to_target"):
        output = second.exported_network().apply_code(image, name)
        torch.testing.assert_close(output, trained.apply_code(image, name), atol=1e-4, rtol=1e-4)


def test_early_stopping_ends_the_joint_stage_only():
    method, stages = small_method(joint_steps=50, distil_steps=50, patience=2), []
    for dice in (0.5, 0.4, 0.6, 0.6, 0.5, 0.1, 0.1, 0.1):
        method.advance()
        method.observe_validation(dice)
        method.load_state_dict(method.state_dict())
        stages.append(method.stage.name)
    assert stages == ["joint"] * 4 + ["distil"] * 4
    assert not method.finished


def test_a_hard_view_moves_image_and_mask_together():
    masks = F.one_hot(torch.randint(3, (8, 6, 6))).movedim(-1, 1).float()
    images, hard_masks = HardView([RandFlipd(["image", "label"], prob=0.5), None])(masks[:, 2:], masks)
    assert torch.equal(images, hard_masks[:, 2:])
    assert hard_masks.sum(1).eq(1).all()
    assert 0 < sum(torch.equal(before, after) for before, after in zip(masks, hard_masks, strict=True)) < 8


@pytest.mark.parametrize(("direct_share", "expected"), [(1, [1, 1, 0]), (0.5, [1, 0, 0]), (0, [0, 0, 1])])
def test_the_teacher_weighs_its_two_paths(direct_share, expected):
    def path(*foreground):
        return lambda _: torch.tensor([[[[1 - p for p in foreground]], [list(foreground)]]]).log()

    generator = path(0.9, 0.6, 0.1)
    generator.translate_then_segment = path(0.4, 0.1, 0.6)
    assert TwoPathTeacher(direct_share)(generator, None)[0, 1, 0].tolist() == expected

    generator = path(0.9, 0.1, 0.6)
    generator.translate_then_segment = generator
    assert TwoPathTeacher(direct_share, ONE_REGION)(generator, None)[0, 1, 0].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": {"cylce": 1}}, "Did you mean 'cycle'"),
        ({"weights": {"cycle": "two"}}, "weight of cycle"),
        ({"weights": {"segmentation": 0}}, "only the joint stage"),
        ({"codes": "latent"}, "must be a list"),
        ({"codes": ["lantent"]}, "Did you mean 'latent'"),
        ({"ema_decay": 1}, "decay"),
        ({"auxiliary_batch_size": 0}, "auxiliary_batch_size"),
        ({"patience": 0}, "patience"),
        ({"same_domain_share": 2}, "same_domain_share"),
        ({"network": ENet(2, 1, 2)}, "not ENet"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        small_method(**settings)
