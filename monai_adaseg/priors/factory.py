"""Priors by the names that the bundles and the command line use."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import Any

from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.priors.base import SizePrior, UniformPrior
from monai_adaseg.priors.source import SourcePrior
from monai_adaseg.priors.table import SizeTable, TablePrior
from monai_adaseg.priors.tags import TagsPrior
from monai_adaseg.priors.true_size import TrueSizePrior

PRIORS = ("source", "table", "tags", "true_size")


def make_prior(
    name: str | None,
    num_classes: int,
    source_masks: Sequence[Any] = (),
    file: str | PathLike[str] | None = None,
    sizes: SizeTable | None = None,
    margin: float = 0.1,
    physical: bool = True,
) -> SizePrior | None:
    """
    Args:
        name: one of ``PRIORS``, or None for no prior.
        num_classes: counts the background.
        source_masks: what ``source`` is fitted on, and ``tags`` when no ``sizes`` are given.
        file: the CSV file of ``table`` or ``tags``.
        sizes: a size table's rows or path, for ``table`` or ``tags``.
        margin: of ``true_size`` and ``source``.
        physical: see :class:`SourcePrior`.
    """
    if name is not None and name not in PRIORS:
        raise unknown_name("prior", name, PRIORS)
    if name not in ("table", "tags") and (file is not None or sizes is not None):
        raise InputError("Only the table and tags priors read a file or sizes. Add --prior table or --prior tags.")
    if name is None:
        return None
    if name == "true_size":
        return TrueSizePrior(num_classes, margin)
    if name == "table":
        table = sizes if file is None else file
        if table is None or (file is not None and sizes is not None):
            raise InputError(
                "The table prior needs its sizes from one place: --prior-file sizes.csv, or "
                "--set 'prior_sizes={lower: 120, upper: 260, unit: mL}'."
            )
        return TablePrior(table, num_classes)
    uniform: UniformPrior = (
        SourcePrior(source_masks, num_classes, margin, physical) if sizes is None else TablePrior(sizes, num_classes)
    )
    return uniform if name == "source" else TagsPrior(uniform, file)
