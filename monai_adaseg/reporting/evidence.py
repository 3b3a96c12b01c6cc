"""How a report presents what ``MaskEvidenced`` says of a mask."""

from collections.abc import Mapping, Sequence
from typing import Any

from monai_adaseg.reporting.charts import class_suffixes
from monai_adaseg.reporting.page import Strip, Table
from monai_adaseg.reporting.thumbnails import Thumbnail

FLAG_NOTE = (
    "Flags use no label. A mask is flagged when its size or regions are unlike those of the source masks, or when "
    "the network is unsure. A mask with no flag can still be wrong."
)
SIZES_TITLE = "Predicted sizes against the bounds"


def doubt_order(name: str, evidence: Mapping[str, Any]) -> tuple[bool, float, str]:
    """Sorts flagged masks first, and the least confident first among them."""
    return evidence.get("flag") != "yes", evidence.get("confidence", 1), name


def evidence_strip(
    thumbnails: Sequence[Thumbnail], evidence: Mapping[str, Any], when: str = "", mask: int = 0
) -> Strip:
    caption = f"Confidence {evidence['confidence']:.3f}" if "confidence" in evidence else ""
    alert = f"Flagged: {evidence['why']}." if evidence.get("why") else ""
    return Strip.of_masks(f"{when}. {caption}" if when else caption, thumbnails, mask, alert=alert)


def evidence_table(title: str, evidence: Mapping[str, Mapping[str, Any]], class_names: Sequence[str]) -> Table:
    """``evidence`` is by case name, in the order to show."""
    columns = {"case": "Case", "why": "Flagged because", "confidence": "Confidence", "stability": "Stability"}
    for suffix, name in class_suffixes(class_names).items():
        columns |= {f"size{suffix}": f"Size of {name}", f"regions{suffix}": "Regions"}
    columns["size_unit"] = "Unit"
    rows = [{**row, "case": name} for name, row in evidence.items()]
    return Table(
        title, {key: text for key, text in columns.items() if any(row.get(key, "") != "" for row in rows)}, rows
    )
