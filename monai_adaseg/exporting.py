"""A trained network as an ONNX or TorchScript file, with what a deployer must do around it."""

import io
import json
import logging
import os
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from monai.data import save_net_with_metadata
from monai.inferers import SimpleInferer
from monai.transforms import ScaleIntensityRangePercentilesd
from torch import nn

from monai_adaseg import __version__
from monai_adaseg.configs import build, open_workflow
from monai_adaseg.data.plan import Plan
from monai_adaseg.errors import AdasegError, InputError, root_cause, unknown_name
from monai_adaseg.inference import PlannedWindowInferer
from monai_adaseg.io import LoadImageCased, atomic_path
from monai_adaseg.io.formats import PathLike
from monai_adaseg.models import INFERENCE, RECORD, WEIGHTS, SavedModel, write_json
from monai_adaseg.transforms import ConformToAnatomyd, MaskEvidenced, ToFileGridd, ToModelGridd

#: The key of the description among an ONNX model's metadata properties.
ONNX_KEY = "monai_adaseg"
# The largest mean difference from the eager logits, as a share of their mean size. Rounding gives about 1e-6.
TOLERANCE = 1e-3

type Forward = Callable[[torch.Tensor], torch.Tensor]


def export_model(model: PathLike, format: str, output: PathLike, overwrite: bool = False) -> Path:
    """
    Writes a model's network to one file, once that file gives the eager network's logits.

    The file takes any number of windows of the size that the model was trained at. The steps before and after the
    network are described inside it, and again in a JSON file beside it: ``model.onnx.json`` for ``model.onnx``.

    Args:
        model: a run folder, or a bundle's name for its shipped weights.
        format: ``"onnx"`` or ``"torchscript"``.
        output: the file.
        overwrite: replace the two files if they exist.

    Returns:
        ``output``.
    """
    if format not in _CONVERTERS:
        raise unknown_name("format", format, _CONVERTERS)
    if format == "onnx" and not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError("ONNX export needs onnx, onnxruntime and onnxscript. Run: pip install 'monai-adaseg[onnx]'")
    saved, output = SavedModel(model), Path(output)
    sidecar = Path(f"{output}.json")
    for path in (output, sidecar):
        _refuse_to_replace(path, saved, overwrite)
    workflow = open_workflow(saved.root, ["inference"], "inference", device=torch.device("cpu"))
    network, plan, *steps = build(workflow, "network", "plan", "preprocessing", "inferer", "postprocessing")
    plan = Plan(**plan)
    description = _describe(saved, plan, *steps)

    images = 2 * torch.rand(3, 1, *plan.network_window, generator=torch.Generator().manual_seed(0)) - 1
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():  # the check below says more than they do
            content, forward = _CONVERTERS[format](network.eval(), images[:2], description)
            expected, found = network(images[2:]), forward(images[2:])
    except Exception as error:
        cause = str(root_cause(error)).strip().partition("\n")[0]
        raise InputError(f"This {type(network).__name__} cannot be exported as {format}: {cause}") from error
    if found.shape != expected.shape or not (found - expected).abs().mean() <= TOLERANCE * expected.abs().mean():
        raise AdasegError(f"As {format} the network gives other logits, so nothing was written. Try the other format.")

    try:
        with atomic_path(output) as temporary:
            temporary.write_bytes(content)
            write_json(sidecar, description)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Choose another file.") from None
    return output


def _refuse_to_replace(path: Path, model: SavedModel, overwrite: bool) -> None:
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Name the file to write, such as model.onnx or model.ts.")
    if path.resolve() in [(model.root / name).resolve() for name in (WEIGHTS, RECORD)]:
        raise InputError(f"{path} is part of the model itself. Choose another file.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists already. Choose another file, or add --overwrite.")


def _to_torchscript(network: nn.Module, example: torch.Tensor, description: dict[str, Any]) -> tuple[bytes, Forward]:
    """The file's content, and the network loaded back from that."""
    try:
        module = torch.jit.script(network)
    except Exception:  # Tracing takes more networks, but comes second since it can tie one to the CPU.
        module = torch.jit.trace(network, example, check_trace=False)
    file = io.BytesIO()
    save_net_with_metadata(module, file, include_config_vals=False, meta_values=description)
    return file.getvalue(), torch.jit.load(io.BytesIO(file.getvalue()))


def _to_onnx(network: nn.Module, example: torch.Tensor, description: dict[str, Any]) -> tuple[bytes, Forward]:
    import onnxruntime

    notices = logging.getLogger("torch.onnx")
    level = notices.level
    notices.setLevel(logging.ERROR)  # it lists the operators of packages that are not installed
    try:
        program: Any = torch.onnx.export(
            network,
            (example,),
            input_names=["image"],
            output_names=["pred"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    finally:
        notices.setLevel(level)
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    proto.metadata_props.add(key=ONNX_KEY, value=json.dumps(description))
    content = proto.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    return content, lambda image: torch.from_numpy(session.run(None, {"image": image.numpy()})[0])


_CONVERTERS = {"onnx": _to_onnx, "torchscript": _to_torchscript}


def _describe(model: SavedModel, plan: Plan, preprocessing: Any, inferer: Any, postprocessing: Any) -> dict[str, Any]:
    """From the objects that ``predict`` runs, so that it stays true of an edited config."""
    window = plan.network_window
    steps = [*preprocessing.transforms, inferer, *postprocessing.transforms]
    return {
        "monai_adaseg_version": __version__,
        "model": model.fingerprint,
        "target_annotation": model.target_annotation,
        "intended_use": "Research only. Not a medical device.",
        "classes": model.class_names,
        "input": {"name": "image", "dtype": "float32", "shape": ["batch", 1, *window]},
        "output": {"name": "pred", "dtype": "float32", "shape": ["batch", plan.num_classes, *window], "of": "logits"},
        "steps": [_describe_step(step) for step in steps if not isinstance(step, MaskEvidenced)],
    }


def _describe_step(step: Any) -> dict[str, Any]:
    match step:
        case LoadImageCased():
            how = (
                "One grey channel. A picture is rows by columns as a viewer shows it: with its EXIF rotation, and for "
                "DICOM with the rescale, then the window, then the inversion of MONOCHROME1."
            )
            return {"step": "read", "how": how}
        case ToModelGridd(size=None):
            how = (
                "Reorder and flip the axes to run to the right, the front and the head. Resize linearly to "
                "round(extent / spacing_mm) voxels over the same field of view, antialiased where it shrinks."
            )
            return {"step": "resample", "orientation": "RAS", "spacing_mm": step.spacing, "how": how}
        case ToModelGridd():
            how = "Resize linearly to these rows and columns, antialiased, whatever the aspect ratio. Never tile."
            return {"step": "resize", "size": step.size, "how": how}
        case ScaleIntensityRangePercentilesd(scaler=scaler):
            how = "Map these two percentiles of the whole resized image linearly onto the range."
            limits = {"percentiles": [scaler.lower, scaler.upper], "range": [scaler.b_min, scaler.b_max]}
            return {"step": "scale", **limits, "clip": scaler.clip, "how": how}
        case PlannedWindowInferer():
            how = (
                "Slide the window over the volume and blend the logits with Gaussian weights. Pad a smaller volume "
                "evenly with the padding value. If slice_axis is set, the network takes slices without that axis."
            )
            settings = {name: getattr(step, name) for name in ("window", "slice_axis", "overlap", "padding")}
            return {"step": "network", **settings, "how": how}
        case SimpleInferer():
            return {"step": "network", "how": "One pass over the whole image."}
        case ConformToAnatomyd():
            how = (
                "For each foreground class, keep the most_regions face-connected regions of highest summed "
                "probability (all if null), and fill their holes if fill_holes."
            )
            priors = step.anatomy.regions
            classes = [{"most_regions": each.count and each.count[1], "fill_holes": each.solid} for each in priors]
            return {"step": "clean", "classes": classes, "how": how}
        case ToFileGridd():
            how = "Take the softmax, resize it linearly to the file's own grid and axis order, then take the argmax."
            return {"step": "restore", "how": how}
    return {"step": type(step).__name__, "how": f"As in the model's {INFERENCE}."}
