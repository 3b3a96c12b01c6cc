"""Whether each class is present in a target image or slice."""

from os import PathLike

import numpy as np

from monai_adaseg.errors import InputError
from monai_adaseg.io.tables import Row, read_table
from monai_adaseg.priors.base import SizePrior, TargetCase, UniformPrior
from monai_adaseg.priors.bounds import SizeBounds
from monai_adaseg.priors.mask_sizes import true_sizes
from monai_adaseg.priors.rows import CaseRows

ANSWERS = {
    **dict.fromkeys(("1", "1.0", "yes", "y", "true", "present"), True),
    **dict.fromkeys(("0", "0.0", "no", "n", "false", "absent"), False),
}


class TagsPrior(SizePrior):
    """
    ``[0, 0]`` where a class is absent, and the range that ``sizes`` gives where it is present.

    Args:
        sizes: a :class:`SourcePrior` or :class:`TablePrior`.
        table: a CSV file with the columns ``case`` and ``present``, and if need be ``class`` and ``slice``. A class or
            slice that it does not tag is bounded by ``sizes`` alone. Without a table, the target's masks give the tags.
    """

    def __init__(self, sizes: UniformPrior, table: str | PathLike[str] | None = None) -> None:
        super().__init__(sizes.num_classes)
        self.sizes = sizes
        self.annotation = "sizes" if sizes.annotation == "sizes" else "tags"
        self.opens_masks = table is None
        self._rows = None
        if table is not None:
            rows = read_table(table, ("case", "present"), ("class", "slice"))
            self._rows = CaseRows(((row, _is_present(row)) for row in rows), self.num_classes)
        self.per_slice = self._rows is None or self._rows.names_slices or sizes.per_slice

    def __call__(self, case: TargetCase, axis: int | None = None) -> SizeBounds:
        present = self.sizes.where_present(case, axis)
        if self._rows is None:
            # The ranges describe the file's whole grid, even where the mask has been cropped with the image.
            counts = true_sizes(case, self.num_classes, axis).on(case.grid, axis, min_coverage=0)
            return SizeBounds(np.where(counts > 0, present if axis is None else present[:, None], 0), case.grid, axis)
        bounds = self.sizes(case, axis)
        tags = {**self._rows.general, **self._rows.of(case, axis)}
        # Whole cases first, so that a slice's own tag has the last word.
        for (index, position), is_present in sorted(tags.items(), key=lambda tag: tag[0][1] is not None):
            if position is not None:
                bounds.values[index - 1, position] = present[index - 1] if is_present else 0
            elif not is_present:
                bounds.values[index - 1] = 0
            elif axis is None:
                bounds.values[index - 1] = present[index - 1]
        return bounds


def _is_present(row: Row) -> bool:
    answer = row.text("present").casefold()
    if answer not in ANSWERS:
        raise InputError(f"{row.where}: 'present' must be yes or no (or 1 or 0), not {row.text('present')!r}.")
    return ANSWERS[answer]
