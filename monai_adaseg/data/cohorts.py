"""The cases of one training run, all checked before it starts."""

import os

from monai_adaseg.data.cases import Case, Labels, find_cases
from monai_adaseg.data.splits import split_cases
from monai_adaseg.data.survey import survey_cases
from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import Source, describe
from monai_adaseg.priors import SourcePrior
from monai_adaseg.priors.anatomy import Anatomy


class Cohorts:
    """
    Finds and reads every case, and reports every problem at once.

    Args:
        spatial_dims: 2 for pictures, 3 for volumes.
        source: labelled folders or lists.
        target: the images to adapt to.
        monitor: labelled target images, scored for a curve that steers nothing.
        target_masks: whether the prior needs the target's masks. Otherwise they are never looked at.
        source_contrast: see ``find_cases``.
        target_contrast: likewise, for the target and the monitor.
        validation_fraction: the share of source patients that is held out.
        seed: of that split.

    Attributes:
        source_facts: the grid and class thicknesses of each source case, held-out ones included.
        served_facts: those of the images that the model is for: the target's, or else the source's.
        paired: how many target images are of a scan that is also in the source, perhaps in another contrast.
    """

    def __init__(
        self,
        spatial_dims: int,
        source: Source | None,
        target: Source | None = None,
        monitor: Source | None = None,
        target_masks: bool = False,
        source_contrast: str | None = None,
        target_contrast: str | None = None,
        validation_fraction: float = 0.1,
        seed: int = 0,
    ) -> None:
        problems: list[str] = []

        def find(locations: Source | None, labels: Labels, contrast: str | None) -> list[Case]:
            try:
                return find_cases(locations, labels, contrast) if locations else []
            except InputError as error:
                problems.append(str(error))
                return []

        labelled = find(source, "required", source_contrast)
        self.target = find(target, "required" if target_masks else "ignored", target_contrast)
        self.monitor = find(monitor, "required", target_contrast)
        try:
            groups = {"source": labelled, "target": self.target, "monitor": self.monitor}
            facts = survey_cases(groups, spatial_dims)
        except InputError as error:
            problems.append(str(error))
        if problems:
            raise InputError("\n".join(dict.fromkeys(problems)))
        self.source_facts, self.served_facts = facts["source"], facts["target"] or facts["source"]
        self.served_grids = [each.grid for each in self.served_facts]
        self.source, self.validation = split_cases(labelled, validation_fraction, seed)
        self.source_masks = [case["label"] for case in labelled]
        self.learns_target_masks = not _files(labelled).isdisjoint(_files(self.target))
        scans = {(case["name"], os.path.dirname(describe(case["image"]))) for case in labelled}
        self.paired = sum((case["name"], os.path.dirname(describe(case["image"]))) in scans for case in self.target)

    def fit_anatomy(self, num_classes: int, margin: float = 0.1, physical: bool = True) -> Anatomy:
        """Of the source masks. The arguments are those of ``SourcePrior``."""
        sizes = SourcePrior(self.source_masks, num_classes, margin, physical)
        return Anatomy.fit(sizes, [facts.regions for facts in self.source_facts])

    def names(self) -> dict[str, list[str]]:
        """For the run's record, which holds no paths."""
        groups = {"source": self.source, "validation": self.validation, "target": self.target}
        return {group: [case["name"] for case in cases] for group, cases in groups.items()}


def _files(cases: list[Case]) -> set[str]:
    return {os.path.realpath(describe(case["image"])) for case in cases}
