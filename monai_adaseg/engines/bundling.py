"""Writing a trained model as a MONAI bundle."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import yaml

from monai_adaseg.engines.provenance import Provenance
from monai_adaseg.io import write_table
from monai_adaseg.models import ANATOMY, INFERENCE, WEIGHTS, write_bytes, write_json, write_tensors

METADATA, DATA_TERMS = "configs/metadata.json", "docs/data_license.txt"

MODEL_CARD = """\
# {name}, trained by {method}

{description}

| | |
|---|---|
| Method, preset, prior | {method}, {preset}, {prior} |
| Target annotation used | {target_annotation} |
| Source, held-out and target cases | {counts} |
| Steps, minutes | {steps}, {minutes} |

`run.json` has every setting. `report.html` and `tensorboard/` show training images: remove them before you share this
folder if those are private. To predict:

    adaseg predict THIS_FOLDER IMAGES --output OUT
    python -m monai.bundle run --config_file configs/inference.yaml --dataset_dir IMAGES --output_dir OUT

A bundle's config is code: run it only if you trust where it came from.
This model is for research. It is not a medical device.
"""


def write_bundle(
    folder: Path, bundle_root: Path, network: torch.nn.Module, provenance: Provenance, record: Mapping[str, Any]
) -> None:
    """The inference config comes last, since it is what marks a folder as a model."""
    for path in [bundle_root / "LICENSE", *(bundle_root / "configs").glob("*.*")]:
        if path != bundle_root / INFERENCE:
            write_bytes(folder / path.relative_to(bundle_root), path.read_bytes())
    if provenance.start and (terms := provenance.start.root / DATA_TERMS).is_file():
        write_bytes(folder / DATA_TERMS, terms.read_bytes())

    write_tensors(folder / WEIGHTS, {name: _portable(tensor) for name, tensor in network.state_dict().items()})
    write_json(folder / ANATOMY, provenance.anatomy.state_dict())
    metadata = _metadata(json.loads((bundle_root / METADATA).read_bytes()), provenance, record)
    write_json(folder / METADATA, metadata)
    counts = ", ".join(str(len(names)) for names in record["cases"].values())
    card = MODEL_CARD.format(name=metadata["name"], description=metadata["description"], counts=counts, **record)
    write_bytes(folder / "docs/README.md", card.encode())

    config = yaml.safe_load((bundle_root / INFERENCE).read_bytes())
    config |= {"network_def": record["network"], "plan": record["plan"], "class_names": provenance.class_names}
    write_bytes(folder / INFERENCE, yaml.safe_dump(config, sort_keys=False, default_flow_style=None).encode())


def write_history(folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    write_table(folder / "history.csv", rows, list(dict.fromkeys(column for row in rows for column in row)))


def _portable(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.cpu().clone(memory_format=torch.contiguous_format)


def _metadata(metadata: dict[str, Any], provenance: Provenance, record: Mapping[str, Any]) -> dict[str, Any]:
    """The bundle's, less what it says of its own data: a run may be on any anatomy and modality."""
    plan = provenance.blueprint.plan
    tensors = metadata["network_data_format"]
    tensors["inputs"]["image"] |= {"spatial_shape": plan.network_window, "modality": "n/a"}
    tensors["outputs"]["pred"] |= {
        "spatial_shape": plan.network_window,
        "num_channels": plan.num_classes,
        "channel_def": {str(index): name for index, name in enumerate(provenance.class_names)},
    }
    return metadata | {
        "task": "Segmentation under domain shift",
        "description": f"Segments {', '.join(provenance.class_names[1:])}, as labelled in its training data.",
        "data_source": "The cases named in run.json.",
        **{f"{package}_version": record["versions"][package] for package in ("monai", "pytorch", "numpy")},
    }
