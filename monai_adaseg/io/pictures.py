"""PNG, JPEG, TIFF, BMP and GIF, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from monai_adaseg.errors import InputError
from monai_adaseg.io.raster import MAX_PIXELS, Raster, check_shape

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF")
_TIFF_PHOTOMETRIC = 262


def decode_picture(path: Path, is_mask: bool) -> Raster:
    """The picture as a viewer shows it, in one channel and at its full bit depth."""
    try:
        picture = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise InputError(f"{path} is over the limit of {MAX_PIXELS:,} pixels. Reduce its resolution.") from None
    with picture:
        check_shape(path, picture.size[::-1])
        lossy = picture.format in ("JPEG", "MPO") or picture.info.get("compression") == "jpeg"
        if picture.format != "MPO" and getattr(picture, "is_animated", False):  # a camera's MPO adds only a preview
            raise InputError(f"{path} holds several frames. Save one picture per file, or the stack as NIfTI.")
        # Pillow applies a TIFF's "white is zero" only up to 8 bits.
        negative = picture.format == "TIFF" and picture.getexif().get(_TIFF_PHOTOMETRIC) == 0
        deep = ";16" in str(picture.tile[:1]) and picture.format != "BMP"
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith(("I", "F")):
            array = np.asarray(picture)
            return Raster(array.max() - array if negative else array)
        # Of 16-bit colour or alpha, Pillow keeps the upper 8 bits: enough only where the values fill the range.
        if deep and _grey(picture).max() < 64:
            raise InputError(f"{path} holds small values in 16-bit colour or alpha. Save it as 16-bit plain grey.")
        return Raster(_mask_values(path, picture, lossy) if is_mask else _grey(picture), lossy=lossy)


def _on_black(picture: Image.Image) -> Image.Image:
    if picture.mode not in ("RGBA", "LA", "PA"):
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))


def _grey(picture: Image.Image) -> np.ndarray:
    picture.info.pop("transparency", None)
    return np.asarray(_on_black(picture).convert("L"))


def _mask_values(path: Path, picture: Image.Image, lossy: bool) -> np.ndarray:
    if picture.mode in ("1", "L"):
        return _grey(picture)
    if picture.mode == "P":
        indices = np.asarray(picture)
        colours = np.resize(picture.getpalette() or [0], (256, 3))[np.bincount(indices.ravel(), minlength=256) > 0]
        # GIF writers and PNG optimisers turn a grey mask into a palette in any order. Then the index means nothing.
        was_grey = (colours == colours[:, :1]).all() and (
            len(colours) > 16 or np.isin(colours, range(32, 255)).sum() == 0
        )
        if was_grey:
            return _grey(picture)
        is_swapped = len(colours) == 2 and not colours[1].any()  # one colour on black, with black listed second
        return (indices == indices.min()).astype(np.uint8) if is_swapped else indices
    rgb = np.asarray(_on_black(picture).convert("RGB"))
    brightest = rgb.max(axis=-1)
    if not brightest.any() and "A" in picture.mode and np.ptp(alpha := np.asarray(picture.getchannel("A"))):
        return alpha  # drawn in black on a transparent layer
    if (rgb.min(axis=-1) == brightest).all():
        return brightest
    peak = int(brightest.max())
    drawn = rgb[brightest > (peak // 2 if lossy else 0)].astype(np.float32)
    hues = drawn / drawn.max(axis=-1, keepdims=True)
    stray = np.abs(hues - np.median(hues, axis=0)).max(axis=-1) > 0.3
    if stray.mean() > (0.05 if lossy else 0):
        raise InputError(
            f"{path} is drawn in several colours, and nothing says which class each is. "
            "Save the mask with class numbers 0, 1, 2... as a grey or palette PNG."
        )
    return np.rint(brightest * (255 / peak)).astype(np.uint8)
