import copy

import pytest
import torch
from monai.data import DataLoader, Dataset, MetaTensor
from monai.engines import SupervisedTrainer
from monai.handlers import MeanDice, from_engine
from monai.losses import DiceLoss
from monai.transforms import AsDiscreted, CenterSpatialCropd, Flipd
from torch.utils.data import DistributedSampler

from monai_adaseg.data.two_streams import TwoStreamLoader
from monai_adaseg.errors import InputError
from monai_adaseg.losses import SizeConstraintLoss, TwoStreamLoss
from monai_adaseg.priors import TablePrior
from monai_adaseg.transforms.bounds import SizeBoundsd

ADD_BOUNDS = SizeBoundsd("image", TablePrior({"lower": 0.1, "upper": 0.2, "unit": "fraction"}))


@pytest.mark.parametrize(("sources", "targets"), [(5, 2), (2, 5), (3, 3)])
def test_an_epoch_is_the_longer_stream_and_the_shorter_starts_over(sources, targets):
    loader = TwoStreamLoader(DataLoader(range(sources)), DataLoader(range(targets)))
    expected = [(step % sources, step % targets) for step in range(max(sources, targets))]
    assert len(loader) == len(expected)
    for _ in range(2):
        assert [(batch["source"].item(), batch["target"].item()) for batch in loader] == expected


def test_a_distributed_sampler_shuffles_anew_on_each_pass():
    target = DataLoader(range(16), batch_size=8, sampler=DistributedSampler(range(16), num_replicas=2, rank=0))
    loader = TwoStreamLoader(DataLoader(range(2)), target)
    assert len({tuple(batch["target"].tolist()) for _ in range(2) for batch in loader}) == 4


def test_an_empty_stream_is_refused():
    with pytest.raises(InputError, match="target loader has no batches"):
        TwoStreamLoader(DataLoader(range(2)), DataLoader(range(2), batch_size=3, drop_last=True))


def test_images_moved_after_their_bounds_are_refused():
    case = ADD_BOUNDS({"image": MetaTensor(torch.zeros(1, 8, 8))})
    for batch in ([CenterSpatialCropd("image", 4)(case)], [case, Flipd("image", 0)(case)]):
        with pytest.raises(InputError, match="after every spatial transform"):
            next(iter(TwoStreamLoader(DataLoader(range(1)), DataLoader(batch, batch_size=2))))


@pytest.mark.parametrize("target_batch", [1, 3])
def test_the_stock_trainer_takes_the_same_steps_as_a_plain_loop(target_batch):
    torch.manual_seed(0)
    sources = [{"image": torch.randn(1, 6, 6), "label": torch.randint(2, (1, 6, 6))} for _ in range(4)]
    targets = [{"image": MetaTensor(torch.randn(1, 10, 8))} for _ in range(3)]
    loader = TwoStreamLoader(
        DataLoader(sources, batch_size=2), DataLoader(Dataset(targets, ADD_BOUNDS), batch_size=target_batch)
    )
    network = torch.nn.Conv2d(1, 2, 3, padding=1)
    reference = copy.deepcopy(network)
    dice = DiceLoss(softmax=True, to_onehot_y=True)
    loss = TwoStreamLoss(network, dice, SizeConstraintLoss(softmax=True, include_background=False), weight=0.3)
    trainer = SupervisedTrainer(
        "cpu",
        2,
        loader,
        network,
        torch.optim.SGD(network.parameters(), 0.1),
        loss,
        prepare_batch=loss.prepare_batch,
        postprocessing=AsDiscreted("pred", argmax=True),
        key_train_metric={"dice": MeanDice(output_transform=from_engine(["pred", "label"]))},
        to_kwargs={"copy": True},
    )
    trainer.run()

    optimizer = torch.optim.SGD(reference.parameters(), 0.1)
    for batch in [*loader, *loader]:
        size = reference(batch["target"]["image"]).softmax(1)[:, 1].sum((1, 2))
        penalty = ((8 - size).relu() ** 2 + (size - 16).relu() ** 2).mean() / 80
        optimizer.zero_grad()
        (dice(reference(batch["source"]["image"]), batch["source"]["label"]) + 0.3 * penalty).backward()
        optimizer.step()
    torch.testing.assert_close(network.state_dict(), reference.state_dict())
    assert 0 < trainer.state.metrics["dice"] < 1


def test_a_missing_piece_of_the_wiring_is_named():
    parts = torch.nn.Identity(), DiceLoss(), SizeConstraintLoss()
    with pytest.raises(InputError, match=r"prepare_batch=loss\.prepare_batch"):
        TwoStreamLoss(*parts)(torch.zeros(1), torch.zeros(1))
    with pytest.raises(InputError, match="TwoStreamLoader"):
        TwoStreamLoss(*parts).prepare_batch({"image": torch.zeros(1)})
    with pytest.raises(InputError, match="0 or more"):
        TwoStreamLoss(*parts, weight=-1)
