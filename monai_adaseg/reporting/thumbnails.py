"""Small pictures of a case, drawn with Pillow alone so that they cost a prediction next to nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from monai_adaseg.reporting.views import View

LONGEST_SIDE = 256
# Okabe and Ito's colours, which colour-blind readers can tell apart.
CLASS_COLOURS = ("#56B4E9", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#0072B2")
LABEL_COLOUR = "#F0E442"
_FILL_OPACITY = 56

# By palette index: nothing, a label's outline, each class's outline, each class's inside.
_PALETTE = bytes(
    [0, 0, 0, 0, *ImageColor.getrgb(LABEL_COLOUR), 255]
    + [part for alpha in (255, _FILL_OPACITY) for each in CLASS_COLOURS for part in (*ImageColor.getrgb(each), alpha)]
)


def class_colour(index: int) -> str:
    return CLASS_COLOURS[(index - 1) % len(CLASS_COLOURS)]


@dataclass(frozen=True)
class Thumbnail:
    """A view in square pixels: an 8-bit image, and masks of the same size."""

    image: Image.Image
    masks: list[np.ndarray]
    plane: str

    def overlay(self, mask: int, label: int | None = None) -> Image.Image:
        """A transparent layer with the mask of that index tinted, under the outline of another."""
        classes = self.masks[mask]
        colours = (classes - 1) % len(CLASS_COLOURS) + np.uint8(2)
        indices = np.where(_outline(classes), colours, colours + np.uint8(len(CLASS_COLOURS))) * (classes > 0)
        if label is not None:
            indices[_outline(self.masks[label])] = 1
        layer = Image.fromarray(indices)
        layer.putpalette(_PALETTE, "RGBA")
        return layer

    def marked_synthetic(self) -> Image.Image:
        """The image with a mark in its pixels, which stays when it is copied out of a page."""
        image = self.image.copy()
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 0, image.width, 14), fill=0)
        draw.text((3, 1), "SYNTHETIC", fill=255)
        return image


def make_thumbnails(views: Sequence[View]) -> list[Thumbnail]:
    """The views of one case at one scale. They hold on to none of its arrays."""
    extents = np.array([np.multiply(view.image.shape, view.spacing) for view in views])
    shapes = np.maximum(np.rint(extents * LONGEST_SIDE / extents.max()), 1).astype(int).tolist()
    return [
        Thumbnail(_grey(view.image, shape), [_resized(mask, shape) for mask in view.masks], view.plane)
        for view, shape in zip(views, shapes, strict=True)
    ]


def _grey(image: np.ndarray, shape: Sequence[int]) -> Image.Image:
    sample = image[:: 1 + len(image) // 64, :: 1 + image.shape[1] // 64]
    darkest, brightest = np.percentile(sample, [0.5, 99.5]).tolist()
    levels = (image.astype(np.float32) - darkest) * (255 / (brightest - darkest or 1))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8)).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)


def _resized(mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    picture = Image.fromarray(mask.astype(np.uint8, copy=False))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.NEAREST))


def _outline(classes: np.ndarray) -> np.ndarray:
    around = np.pad(classes, 1)
    neighbours = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    return (classes > 0) & np.logical_or.reduce([each != classes for each in neighbours])
