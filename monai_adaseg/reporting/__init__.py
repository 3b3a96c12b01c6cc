"""Scores, figures and the HTML reports."""

from monai_adaseg.reporting.evaluation import evaluate_masks
from monai_adaseg.reporting.figures import draw_before_after, draw_dice_curves
from monai_adaseg.reporting.page import report_path
from monai_adaseg.reporting.scores import score_masks
from monai_adaseg.reporting.summary import format_summary

__all__ = ["draw_before_after", "draw_dice_curves", "evaluate_masks", "format_summary", "report_path", "score_masks"]
