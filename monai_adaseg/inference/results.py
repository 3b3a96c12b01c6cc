"""Saving each case's result, and the report on them all."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.utils import optional_import

from monai_adaseg.data.cases import Case
from monai_adaseg.errors import InputError
from monai_adaseg.io import mask_suffix, write_dicom_seg, write_mask, write_picture
from monai_adaseg.io.formats import PathLike, format_of, paths_of
from monai_adaseg.models import SavedModel
from monai_adaseg.priors import VoxelGrid
from monai_adaseg.reporting.prediction_report import PredictionReport

MASKS, SYNTHETIC = FOLDERS = ("masks", "synthetic")
SYNTHETIC_NOTE = "SYNTHETIC image made by a network. Not for diagnosis."


class ResultWriter:
    """
    Args:
        output_dir: masks go to its ``masks`` folder, translated images to ``synthetic``.
        class_names: by index, the background first.
        use: see ``InferencePipeline``.
        dicom_seg: also write a DICOM Segmentation for each DICOM input.
        model: described in the report, if given.
    """

    def __init__(
        self,
        output_dir: PathLike,
        class_names: Sequence[str],
        use: str = "segment",
        dicom_seg: bool = False,
        model: SavedModel | None = None,
    ) -> None:
        if dicom_seg and not optional_import("highdicom")[1]:
            raise InputError("DICOM SEG needs highdicom. Run: pip install 'monai-adaseg[dicom-seg]'")
        if dicom_seg and use == "translate":
            raise InputError("A translated image has no mask to write as DICOM SEG. Leave out --dicom-seg.")
        self.folder = Path(output_dir)
        self.subfolder = SYNTHETIC if use == "translate" else MASKS
        self.class_names = class_names
        self.dicom_seg = dicom_seg
        settings = {"use": use, "classes": list(class_names), "DICOM SEG": dicom_seg}
        if model:
            recipe = {key: model.record.get(key) for key in ("method", "preset", "prior", "steps", "plan")}
            settings |= {"model": model.root.name, "fingerprint": model.fingerprint, **recipe}
        self._report = PredictionReport(self.folder, class_names, settings)

    def __call__(self, case: Case, restored: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """Returns the case's columns of ``cases.csv``, and the files written, relative to the output folder."""
        columns, files = self._write(case, restored)
        self._report.offer(columns, restored["image"], restored["pred"])
        return columns, files

    def finish(self, rows: list[dict[str, Any]], preprocessing: Callable) -> Path:
        """Writes the report on all rows of ``cases.csv``. ``preprocessing`` reads the cases of other jobs again."""
        return self._report.write(rows, preprocessing)

    def _write(self, case: Case, restored: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        image, result = restored["image"], restored["pred"].numpy()[0]
        stem = f"{self.subfolder}/{case['name']}"
        name = stem + mask_suffix(image)
        if self.subfolder == SYNTHETIC:
            write_picture(result, image, self.folder / name, SYNTHETIC_NOTE)
            return {"synthetic_image": name}, [name]
        write_mask(result, image, self.folder / name, len(self.class_names))
        files = {"mask": name}
        if self.dicom_seg and format_of(paths_of(case["image"])[0]) == "dicom":
            files["dicom_seg"] = f"{stem}.dcm"
            write_dicom_seg(result, case["image"], self.folder / files["dicom_seg"], self.class_names)
        grid = VoxelGrid.as_loaded(image)
        spacing = "x".join(f"{step:.6g}" for step in grid.spacing) if grid.spacing_known else None
        return {**files, "spacing_mm": spacing, **restored.get("evidence", {})}, list(files.values())
