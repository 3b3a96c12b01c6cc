import pytest
import torch

from monai_adaseg.errors import InputError
from monai_adaseg.transforms.opacities import RandMottled, RandOpacity, RandOpacityd


def dark_lung(dims):
    mask = torch.zeros(1, *[32] * dims)
    mask[(0, *[slice(8, 24)] * dims)] = 1
    return 0.5 - 1.3 * mask, mask


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_opacities_brighten_the_mask_and_leave_the_rest(dims, seed):
    image, mask = dark_lung(dims)
    image[:, :2] = -1  # air, which must stay dark
    changed = RandOpacity(prob=1, coverage=(0.6, 0.9)).set_random_state(seed)(image, mask)
    assert (changed >= image).all()
    assert changed.max() <= image.max() + 1e-6
    assert (changed - image)[mask > 0].mean() > 0.05
    assert torch.equal(changed[:, :6], image[:, :6])


def test_the_seed_fixes_the_draw_whatever_form_the_mask_has():
    image, mask = dark_lung(2)

    def draw(seed, label):
        return RandOpacityd("image", prob=1).set_random_state(seed)({"image": image, "label": label})["image"]

    assert torch.equal(draw(0, mask), draw(0, torch.cat([1 - mask, mask])))
    assert not torch.equal(draw(0, mask), draw(1, mask))
    assert torch.equal(draw(0, 0 * mask), image)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: RandOpacity(density=(0.5, 2)), "density"),
        (lambda: RandOpacity()(torch.zeros(1, 8, 8), torch.zeros(1, 4, 4)), "on its grid"),
        (lambda: RandOpacityd("image")({"image": torch.zeros(1, 8, 8)}), "no mask"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


@pytest.mark.parametrize("dims", [2, 3])
def test_mottle_textures_flat_tissue_and_keeps_the_lung_and_the_range(dims):
    image, mask = dark_lung(dims)
    mottled = RandMottled("image", prob=1).set_random_state(0)({"image": image})["image"]
    assert 0.01 < mottled[mask == 0].std() < 0.3 * (mottled[mask == 0].mean() - mottled[mask > 0].mean())
    torch.testing.assert_close(mottled.aminmax(), image.aminmax())
