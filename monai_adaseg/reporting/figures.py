"""Pictures of results: masks before and after adaptation, and Dice over training. A path's suffix picks the format."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from monai.data import MetaTensor

from monai_adaseg.errors import InputError
from monai_adaseg.io import atomic_path
from monai_adaseg.reporting.scores import mean_score, score_masks
from monai_adaseg.reporting.views import View, choose_views

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_OUTLINE_COLOUR = "#F0E442"
_PANEL_INCHES = 3.0


def draw_before_after(
    rows: Sequence[tuple[MetaTensor, MetaTensor, Mapping[str, MetaTensor]]],
    path: str | Path,
    title: str,
    mean_dice: Mapping[str, float] | None = None,
) -> Path:
    """Draw each case beside its predicted masks, under the true outline. Dice is that of the whole case.

    Args:
        rows: for each case its image, its label and its predictions by name, such as ``"Before adaptation"``, all
            channel first and on one grid. A volume is shown by a sagittal slice through the middle of its label.
        path: the picture to write.
        title: the heading.
        mean_dice: values by name for a bar chart beside the cases.
    """
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    if not rows:
        raise InputError(f"There are no cases to draw in {path}. Give at least one.")
    for image, label, predictions in rows:
        if any(mask.shape != image.shape for mask in (label, *predictions.values())):
            raise InputError(f"Cannot draw masks on another grid than their image's in {path}. Resample them first.")
    views = [choose_views(image, [label, *predictions.values()])[0] for image, label, predictions in rows]
    tallness = max(view.pixel_aspect * view.image.shape[0] / view.image.shape[1] for view in views)
    cases_per_line = min(len(rows), 2) if tallness > 1.25 else 1
    panels_per_case = max(len(view.masks) for view in views)
    lines = math.ceil(len(rows) / cases_per_line)
    panel_width = float(np.clip(_PANEL_INCHES / tallness, 1.5, _PANEL_INCHES))
    widths = [panel_width] * cases_per_line * panels_per_case + ([2.6] if mean_dice else [])
    figure = _new_figure(sum(widths) + 0.3, lines * (min(panel_width * tallness, 2 * _PANEL_INCHES) + 0.5) + 0.8)
    grid = figure.add_gridspec(lines, len(widths), width_ratios=widths)

    for index, (view, (_, label, predictions)) in enumerate(zip(views, rows, strict=True)):
        line, place = divmod(index, cases_per_line)
        first = place * panels_per_case
        _draw_image(figure.add_subplot(grid[line, first]), view, "Image")
        for column, (name, mask) in enumerate(predictions.items(), start=1):
            dice = mean_score(score_masks(mask, label, spacing=None), "dice")
            axes = figure.add_subplot(grid[line, first + column])
            _draw_image(axes, view, f"{name}\n" + ("both empty" if dice is None else f"Dice {dice:.2f}"))
            _draw_masks(axes, view.masks[column], view.masks[0])
    if mean_dice:
        _draw_bars(figure.add_subplot(grid[:, -1], box_aspect=1), mean_dice)

    classes = sorted({int(value) for view in views for mask in view.masks[1:] for value in np.unique(mask)} - {0})
    handles = [Line2D([], [], color=_OUTLINE_COLOUR, linewidth=2.5, label="true outline")] + [
        Patch(color=_colour(value), alpha=0.6, label="predicted" if len(classes) == 1 else f"predicted class {value}")
        for value in classes
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 5), frameon=False)
    figure.suptitle(title, fontweight="bold", wrap=True)
    return _save(figure, path)


def draw_dice_curves(curves: Mapping[str, Sequence[tuple[int, float]]], path: str | Path) -> Path:
    """Draw the target Dice of several runs, each a list of ``(step, dice)``, as in Fig. 2 of Bateson et al. 2019."""
    if not any(curves.values()):
        raise InputError(f"There are no Dice values to draw in {path}. Give at least one curve.")
    figure = _new_figure(7, 4.4)
    axes = figure.subplots()
    _draw_lines(axes, curves, "Target Dice (report only)")
    axes.set_ylim(0, 1)
    return _save(figure, path)


def _new_figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    return Figure(figsize=(width, height), dpi=130, layout=ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.08))


def _save(figure: Figure, path: str | Path) -> Path:
    path = Path(path)
    with atomic_path(path) as partial:
        figure.savefig(partial, format=path.suffix[1:] or "png")
    return path


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _draw_image(axes: Axes, view: View, title: str) -> None:
    darkest, brightest = np.percentile(view.image, [0.5, 99.5])
    axes.imshow(
        view.image, cmap="gray", vmin=darkest, vmax=brightest, aspect=view.pixel_aspect, interpolation="hanning"
    )
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()
    axes.set_autoscale_on(False)


def _draw_masks(axes: Axes, prediction: np.ndarray, label: np.ndarray) -> None:
    from matplotlib.colors import to_rgba_array

    overlay = to_rgba_array(_COLOURS, alpha=0.6)[prediction.astype(int) % len(_COLOURS)]
    overlay[prediction == 0] = 0
    axes.imshow(overlay, aspect=axes.get_aspect(), interpolation="nearest")
    rows, columns = (np.arange(-1, length + 1) for length in label.shape)
    for value in np.unique(label[label > 0]):
        # The padding closes an outline that touches the picture's edge.
        axes.contour(columns, rows, np.pad(label == value, 1), levels=[0.5], colors=_OUTLINE_COLOUR, linewidths=0.9)


def _draw_bars(axes: Axes, mean_dice: Mapping[str, float]) -> None:
    names = [name.replace(" ", "\n", 1) for name in mean_dice]
    axes.bar_label(axes.bar(names, list(mean_dice.values()), width=0.6, color=_COLOURS[0]), fmt="%.2f", padding=2)
    axes.set(ylim=(0, 1.1), yticks=[0, 0.5, 1])
    axes.set_title("Mean Dice", fontsize=10)
    axes.tick_params(labelsize=9 if len(names) < 4 else 7)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_lines(axes: Axes, curves: Mapping[str, Sequence[tuple[float, float]]], quantity: str) -> None:
    for index, (name, points) in enumerate((name, points) for name, points in curves.items() if points):
        style = ("-", "--", ":")[index // len(_COLOURS) % 3]
        marker = "o" if len(points) <= 30 else None
        axes.plot(*np.transpose(points), label=name, color=_colour(index), linestyle=style, marker=marker, markersize=3)
    axes.set(xlabel="Step", ylabel=quantity)
    axes.locator_params(axis="x", integer=True)
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.lines:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, frameon=False, fontsize=9)
