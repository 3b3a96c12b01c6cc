"""Priors by the names that the bundles and the command line use."""

from collections.abc import Callable
from os import PathLike

from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.priors.base import SizePrior, UniformPrior
from monai_adaseg.priors.source import SourcePrior
from monai_adaseg.priors.table import SizeTable, TablePrior
from monai_adaseg.priors.tags import TagsPrior
from monai_adaseg.priors.true_size import TrueSizePrior

PRIORS = ("source", "regressor", "table", "tags", "true_size")


def make_prior(
    name: str | None,
    source: SourcePrior,
    file: str | PathLike[str] | None = None,
    sizes: SizeTable | None = None,
    margin: float = 0.1,
    fit_regressor: Callable[..., SizePrior] | None = None,
) -> SizePrior | None:
    """
    Args:
        name: one of ``PRIORS``, or None for no prior.
        source: the prior of that name. It also gives the number of classes, and the sizes of ``tags`` by default.
        file: the CSV file of ``table`` or ``tags``.
        sizes: a size table's rows or path, for ``table`` or ``tags``.
        margin: of ``true_size`` and ``regressor``.
        fit_regressor: trains the ``regressor`` prior, given its ``margin``.
    """
    if name is not None and name not in PRIORS:
        raise unknown_name("prior", name, PRIORS)
    if name not in ("table", "tags") and (file is not None or sizes is not None):
        raise InputError("Only the table and tags priors read a file or sizes. Add --prior table or --prior tags.")
    if name is None:
        return None
    if name == "true_size":
        return TrueSizePrior(source.num_classes, margin)
    if name == "regressor":
        if fit_regressor is None:
            raise InputError("The regressor prior must be trained. See monai_adaseg.engines.fit_regressor_prior.")
        return fit_regressor(margin=margin)
    if name == "table":
        table = sizes if file is None else file
        if table is None or (file is not None and sizes is not None):
            raise InputError(
                "The table prior needs its sizes from one place: --prior-file sizes.csv, or "
                "--set 'prior_sizes={lower: 120, upper: 260, unit: mL}'."
            )
        return TablePrior(table, source.num_classes)
    uniform: UniformPrior = source if sizes is None else TablePrior(sizes, source.num_classes)
    return uniform if name == "source" else TagsPrior(uniform, file)
