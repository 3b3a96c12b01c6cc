"""The losses against their formulas, worked out in numpy with loops and hand-derived gradients."""

import itertools
import math

import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from monai_adaseg.errors import InputError
from monai_adaseg.losses import (
    ConstraintLoss,
    LogBarrierPenalty,
    SizeConstraintLoss,
    SoftSize,
    quadratic_penalty,
    soft_centroid,
    soft_spread,
)

INF = math.inf
DESCRIPTORS = [SoftSize(), SoftSize(slice_axis=0), soft_centroid, soft_spread]
PENALTIES = [quadratic_penalty, LogBarrierPenalty()]


def activate(logits, activation):
    if activation == "softmax":
        return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    return 1 / (1 + np.exp(-logits)) if activation == "sigmoid" else logits


def covered(shape, axis, batch):
    """Each bound's place among the bounds, with the index of the voxels that it covers."""
    slices = [None] if axis is None else range(shape[2 + axis])
    for image, channel, position in itertools.product(range(1 if batch else shape[0]), range(shape[1]), slices):
        region = [slice(None) if batch else image, channel, *[slice(None)] * (len(shape) - 2)]
        if axis is not None:
            region[2 + axis] = position
        yield (image, channel) if axis is None else (image, channel, position), tuple(region)


def size_loss_by_hand(logits, bounds, activation, axis, batch, include_background, normalization):
    p = activate(logits, activation)
    costs, slope = [], np.zeros_like(p)
    for place, region in covered(p.shape, axis, batch):
        if place[1] == 0 and not include_background:
            continue
        size, divisor, (lower, upper) = p[region].sum(), p[region].size, bounds[place]
        if normalization == "relative":
            divisor = max([divisor / 100, *(each for each in bounds[place[:2]].ravel() if np.isfinite(each))]) ** 2
        short, excess = max(lower - size, 0), max(size - upper, 0)
        costs.append((short**2 + excess**2) / divisor)
        slope[region] = 2 * (excess - short) / divisor
    slope /= len(costs)
    if activation == "softmax":
        slope = p * (slope - (slope * p).sum(1, keepdims=True))
    return np.mean(costs), slope * p * (1 - p) if activation == "sigmoid" else slope


def value_and_gradient(loss, input, bounds):
    input = torch.as_tensor(input).clone().requires_grad_()
    value = loss(input, torch.as_tensor(bounds))
    value.backward()
    return value.item(), input.grad.numpy()


def test_a_worked_example():
    probabilities = torch.full((2, 1, 2, 4), 0.5)  # V = 4 and N = 8
    bounds = torch.tensor([[[6.0, 10.0]], [[0.0, 1.0]]])
    assert SizeConstraintLoss(reduction="none")(probabilities, bounds).tolist() == [[4 / 8], [9 / 8]]
    assert SizeConstraintLoss(reduction="sum")(probabilities, bounds) == 13 / 8
    assert SizeConstraintLoss()(probabilities, bounds) == 13 / 16
    relative = SizeConstraintLoss(normalization="relative")(probabilities, bounds)
    assert relative.item() == pytest.approx((0.2**2 + 3**2) / 2)


@pytest.mark.parametrize("normalization", ["voxels", "relative"])
@pytest.mark.parametrize("activation", ["softmax", "sigmoid", None])
@pytest.mark.parametrize("dims", [2, 3])
def test_size_values_and_gradients_follow_the_formula(dims, activation, normalization):
    rng = np.random.default_rng(dims)
    for axis, batch, include_background in itertools.product([None, *range(dims)], [False, True], [False, True]):
        shape = (rng.integers(1, 4), rng.integers(2, 5), *rng.integers(2, 7, dims))
        logits = rng.normal(0, 2, shape) if activation else rng.random(shape)
        bounds = np.zeros((1 if batch else shape[0], shape[1], *([] if axis is None else [shape[2 + axis]]), 2))
        for place, region in covered(shape, axis, batch):
            lower, upper = np.sort(rng.uniform(0, logits[region].size, 2))
            bounds[place] = [(lower, upper), (lower, INF), (-INF, upper), (0, 0), (0, INF)][rng.integers(5)]
        options = {"slice_axis": axis, "batch": batch, "normalization": normalization}
        options |= {activation: True} if activation else {}
        expected = size_loss_by_hand(logits, bounds, activation, axis, batch, include_background, normalization)
        # The default penalty takes a short cut, which must agree with the general path.
        for penalty in (quadratic_penalty, lambda z: z.clamp(min=0) ** 2):
            loss = SizeConstraintLoss(include_background, penalty=penalty, **options)
            value, gradient = value_and_gradient(loss, logits, bounds)
            assert value == pytest.approx(expected[0])
            np.testing.assert_allclose(gradient, expected[1], atol=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_size_properties(seed):
    rng = np.random.default_rng(seed)
    logits = torch.tensor(rng.normal(0, 2, (3, 3, *rng.integers(3, 8, 2 + seed % 2))))
    sizes = logits.softmax(1).flatten(2).sum(-1, keepdim=True)
    loss = SizeConstraintLoss(softmax=True)
    value, gradient = value_and_gradient(loss, logits, sizes * torch.tensor([0.9, 1.1]))
    assert value == 0
    assert not gradient.any()

    bounds = sizes * torch.tensor(rng.uniform(0.2, 2, (3, 3, 1))) * torch.tensor([0.95, 1.05])
    value, gradient = value_and_gradient(loss, logits, bounds)
    assert loss(logits, bounds * torch.tensor([0.9, 1.1])) < value
    assert loss(logits - 0.01 * torch.tensor(gradient), bounds) < value
    assert loss(logits.flip(2).transpose(2, 3), bounds).item() == pytest.approx(value)
    assert np.mean([loss(logits[[i]], bounds[i]) for i in range(3)]) == pytest.approx(value)

    finer = logits.repeat_interleave(2, 2).repeat_interleave(3, 3)
    relative = SizeConstraintLoss(softmax=True, normalization="relative")
    assert loss(finer, 6 * bounds).item() == pytest.approx(6 * value)
    assert relative(finer, 6 * bounds).item() == pytest.approx(relative(logits, bounds).item())


@pytest.mark.parametrize("normalization", ["voxels", "relative"])
def test_short_forms_of_bounds_apply_to_every_image_and_slice(normalization):
    logits = torch.randn(2, 3, 4, 5, 3, generator=torch.Generator().manual_seed(0))
    bounds = torch.tensor([[0, INF], [9, 12], [0, 2]])
    loss = SizeConstraintLoss(softmax=True, slice_axis=-1, normalization=normalization, reduction="none")
    expected = loss(logits, bounds[None, :, None].expand(2, 3, 3, 2))
    assert expected.shape == (2, 3, 3)
    for short in (bounds, bounds[None], bounds.expand(2, 3, 2), bounds.tolist(), bounds.numpy()):
        torch.testing.assert_close(loss(logits, short), expected)


def test_a_single_channel_is_never_background():
    loss = SizeConstraintLoss(sigmoid=True, include_background=False)
    assert loss(torch.zeros(1, 1, 4, 4), torch.tensor([[0, 4]])) == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(600, 600), (72, 72, 72)])
def test_sizes_are_exact_under_autocast(dtype, shape):
    voxels = math.prod(shape)  # half of them is beyond float16's range, and bfloat16 cannot count them
    bounds = torch.tensor([[0, INF], [0, voxels / 2 - 300]])
    logits = torch.zeros(1, 2, *shape, dtype=dtype, requires_grad=True)
    by_matmul = ConstraintLoss(lambda p: p.flatten(2) @ torch.ones(voxels), softmax=True, include_background=False)
    with torch.autocast("cpu", dtype):
        value = SizeConstraintLoss(softmax=True, include_background=False)(logits, bounds)
        assert by_matmul(logits, bounds) == 300**2
    value.backward()
    assert value.dtype == torch.float32
    assert value.item() == pytest.approx(300**2 / voxels)
    expected = torch.full(shape, 2 * 300 / voxels / 4)
    torch.testing.assert_close(logits.grad[0, 1].float(), expected, rtol=0.01, atol=0)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("bounds_device", ["cpu", "meta"])
def test_nothing_is_read_back_from_the_device(penalty, bounds_device):
    losses = [ConstraintLoss(descriptor, penalty, softmax=True) for descriptor in DESCRIPTORS]
    for loss in [*losses, SizeConstraintLoss(softmax=True, normalization="relative", penalty=penalty)]:
        logits = torch.empty(2, 3, 4, 5, 6, device="meta", requires_grad=True)  # reading a meta tensor raises
        loss(logits, torch.tensor([[0.0, 1.0]] * 3, device=bounds_device)).backward()
        assert logits.grad.shape == logits.shape


def test_meta_tensors_give_the_same_plain_loss():
    logits = torch.randn(2, 2, 5, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    bounds, loss = torch.tensor([[0, INF], [1, 2]]), SizeConstraintLoss(softmax=True)
    value = loss(MetaTensor(torch.zeros(2, 2, 5, 6)) + logits, MetaTensor(bounds))
    value.backward()
    expected, gradient = value_and_gradient(loss, logits.detach(), bounds)
    assert type(value) is torch.Tensor
    assert value.item() == expected > 0
    np.testing.assert_array_equal(logits.grad, gradient)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (torch.tensor([[0, 9], [5, 4]]), "lower bound 5 is not at or below the upper bound 4 for channel 1"),
        (torch.tensor([[0, 9], [5, 4]], dtype=torch.uint8), "lower bound 5"),
        (torch.tensor([[0, 9], [math.nan, 4]]), "lower bound nan"),
        (torch.tensor([[0, 9], [INF, INF]]), "lower bound inf"),
        (torch.zeros(3, 1, 8, 6), "label was given in place of bounds"),
        (torch.zeros(3, 2, 8, 6), "label was given in place of bounds"),
        (torch.zeros(3, 8, 6, dtype=torch.long), "label was given in place of bounds"),
        (torch.zeros(1, 2), "background included"),
        (torch.zeros(2, 2, 2), "do not fit"),
        (torch.zeros(3, 2, 8, 2), "do not fit"),
    ],
)
def test_bad_bounds_are_refused(bounds, message):
    with pytest.raises(InputError, match=message):
        SizeConstraintLoss(softmax=True)(torch.zeros(3, 2, 8, 6), bounds)


@pytest.mark.parametrize(
    ("options", "input", "message"),
    [
        ({"softmax": True, "sigmoid": True}, None, "not both"),
        ({"normalization": "relativ"}, None, "Did you mean 'relative'"),
        ({"reduction": "average"}, None, "Unknown reduction"),
        ({"softmax": True}, torch.zeros(1, 1, 4, 4), "Use sigmoid=True"),
        ({"slice_axis": 2}, torch.zeros(1, 1, 4, 4), "slice_axis=2 does not fit"),
        ({}, torch.zeros(4, 4), "batch, channels"),
        ({}, [torch.zeros(1, 1, 4, 4)], "one tensor, not a list"),
    ],
)
def test_bad_settings_and_inputs_are_refused(options, input, message):
    with pytest.raises(InputError, match=message):
        SizeConstraintLoss(**options)(input, torch.zeros(1, 2))


@pytest.mark.parametrize("shape", [(7,), (5, 8), (4, 6, 5)])
def test_moments_and_their_gradients_follow_the_formulas(shape):
    p = np.random.default_rng(0).random((2, 3, *shape)) ** 4
    for image, channel, axis in itertools.product(range(2), range(3), range(len(shape))):
        weights, x = p[image, channel], (np.indices(shape)[axis] + 0.5) / shape[axis]
        centroid = np.average(x, weights=weights)
        spread = np.sqrt(np.average((x - centroid) ** 2, weights=weights))
        for descriptor, expected, slope in (
            (soft_centroid, centroid, (x - centroid) / weights.sum()),
            (soft_spread, spread, ((x - centroid) ** 2 - spread**2) / (2 * spread * weights.sum())),
        ):
            input = torch.tensor(p, requires_grad=True)
            value = descriptor(input)[image, channel, axis]
            value.backward()
            assert value.item() == pytest.approx(expected)
            np.testing.assert_allclose(input.grad[image, channel], slope, atol=1e-12)


def test_each_axis_of_a_moment_has_its_own_bounds():
    box = torch.zeros(1, 1, 10, 20)
    box[..., 2:4, 10:20] = 1  # centred at 0.3 and 0.75
    loss = ConstraintLoss(soft_centroid, reduction="none")(box, torch.tensor([[[[0.4, 0.6], [0.0, 0.5]]]]))
    torch.testing.assert_close(loss, torch.tensor([[[0.1**2, 0.25**2]]]))


@pytest.mark.parametrize("t", [0.5, 1, 5, 100])
def test_the_barrier_follows_its_formula_on_both_branches(t):
    points = [-1e6, -3.0, -2 / t**2, -1 / t**2, -0.5 / t**2, 0.0, 1.0, 1e6]
    z = torch.tensor(points, dtype=torch.float64, requires_grad=True)
    costs = LogBarrierPenalty(t)(z)
    costs.sum().backward()
    expected = [-math.log(-x) / t if x <= -1 / t**2 else t * x + (2 * math.log(t) + 1) / t for x in points]
    assert costs.tolist() == pytest.approx(expected)
    assert z.grad.tolist() == pytest.approx([-1 / (t * x) if x <= -1 / t**2 else t for x in points])


def test_an_infinite_bound_has_no_barrier():
    loss = ConstraintLoss(SoftSize(), LogBarrierPenalty(t=2), reduction="none")
    costs = loss(torch.ones(1, 3, 2, 2), torch.tensor([[1, INF], [1, 9], [-INF, INF]]))
    assert costs[0].tolist() == pytest.approx([-math.log(3) / 2, -math.log(3 * 5) / 2, 0])


def test_the_barrier_steepens_up_to_its_limit_and_is_saved_with_the_loss():
    trained, restored = (SizeConstraintLoss(penalty=LogBarrierPenalty(2, growth=3, max_t=10)) for _ in range(2))
    trained.penalty.step()
    restored.load_state_dict(trained.state_dict())
    trained.penalty.step()
    assert (restored.penalty.t, trained.penalty.t) == (6, 10)


@pytest.mark.parametrize("options", [{"t": 0}, {"t": 200}, {"growth": 0.9}, {"max_t": INF}])
def test_a_bad_barrier_is_refused(options):
    with pytest.raises(InputError, match="barrier needs"):
        LogBarrierPenalty(**options)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("descriptor", DESCRIPTORS)
def test_any_descriptor_goes_with_any_penalty(descriptor, penalty):
    logits = torch.tensor(np.random.default_rng(0).normal(size=(2, 3, 3, 4)), requires_grad=True)
    bounds = torch.tensor([[0, INF], [0.7, 0.9], [-INF, 0.1]])
    loss = ConstraintLoss(descriptor, penalty, softmax=True)
    assert torch.autograd.gradcheck(lambda input: loss(input, bounds), logits)

    absent_point_and_full = torch.zeros(1, 3, 4, 4)
    absent_point_and_full[0, 1, 2, 2] = absent_point_and_full[0, 2] = 1
    for limits in ([0.0, 0.0], [0.2, 0.3], [1.0, INF], [-INF, INF]):
        value, gradient = value_and_gradient(ConstraintLoss(descriptor, penalty), absent_point_and_full, [limits] * 3)
        assert np.isfinite(value)
        assert np.isfinite(gradient).all()
