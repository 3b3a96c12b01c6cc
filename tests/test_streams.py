import sys
from collections import Counter

import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Lambdad, RandGaussianNoised

from monai_adaseg.data import SeededBatches, Stream
from monai_adaseg.methods import Stage

STAGE = Stage("adapt", 12, ())


def scans(names, offset=0.0):
    """Each voxel holds 10 times its scan's name, plus its slice."""
    images = [(10.0 * name + torch.arange(3) + offset).expand(1, 4, 5, 3) for name in names]
    return [{"name": str(name), "image": MetaTensor(image)} for name, image in zip(names, images, strict=True)]


def firsts(batches, domain):
    return [value for batch in batches for value in batch[domain]["image"].flatten(1)[:, 0].tolist()]


def test_each_pass_holds_every_item_once_and_the_shorter_stream_cycles():
    batches = list(SeededBatches(Stream(scans(range(8)), batch_size=2), Stream(scans(range(3)))).of_stage(STAGE))
    source = firsts(batches, "source")
    assert sorted(source[:8]) == sorted(source[8:16]) == [10.0 * name for name in range(8)]
    assert source[:8] != source[8:16]
    assert Counter(firsts(batches, "target")) == {0.0: 4, 10.0: 4, 20.0: 4}


def test_a_batch_depends_on_its_step_and_not_on_those_before():
    def batches(seed, start):
        stream = Stream(scans(range(5)), [RandGaussianNoised("image", 1.0)], 2)
        return firsts(SeededBatches(stream, seed=seed).of_stage(STAGE, start), "source")

    assert batches(0, 0)[14:] == batches(0, 7) != batches(1, 7)
    assert len(set(batches(0, 0))) == 24


def test_paired_scans_are_served_slice_for_slice():
    def pairs(aligned):
        source, target = Stream(scans(range(4)), slice_axis=2), Stream(scans([1, 3], 0.5), slice_axis=2)
        batches = list(SeededBatches(source, target, aligned=aligned).of_stage(STAGE))
        assert batches[0]["source"]["image"].shape == (1, 1, 4, 5)
        return {b - a for a, b in zip(firsts(batches, "source"), firsts(batches, "target"), strict=True)}

    assert pairs(True) == {0.5} != pairs(False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_workers_inherit_what_the_script_has_made():
    offset = 100.0  # a closure cannot be sent to a new interpreter
    stream = Stream(scans([1]), [Lambdad("image", lambda image: image + offset)])
    assert firsts(SeededBatches(stream, num_workers=1).of_stage(STAGE), "source") == [110.0] * 12
