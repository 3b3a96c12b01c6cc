"""Synthetic scans with exact masks, for the demo and for tests. Results on them say nothing about patients."""

from monai_adaseg.data.phantoms.chest import write_chest_phantoms
from monai_adaseg.data.phantoms.spine import write_spine_phantoms

__all__ = ["write_chest_phantoms", "write_spine_phantoms"]
