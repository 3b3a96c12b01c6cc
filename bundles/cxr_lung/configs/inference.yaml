bundle_root: .
dataset_dir: null  # files and folders to predict
output_dir: predictions
use: segment
dicom_seg: false
overwrite: false
second_look: true  # a second pass, for the flag
device: {_target_: monai_adaseg.hardware.choose_device}
precision: auto

# Training writes these three.
class_names: [background, lung]
plan:
  num_classes: 2
  window: [128, 128]
  multiple: [16, 16]
  strides:
  - [2, 2]
  - [2, 2]
  - [2, 2]
  - [2, 2]
  spacing: null
  slice_axis: null
  array_affine: null
network_def:
  _target_: monai.networks.nets.UNet
  spatial_dims: 2
  in_channels: 1
  out_channels: 2
  channels: [16, 32, 64, 96, 128]
  strides:
  - [2, 2]
  - [2, 2]
  - [2, 2]
  - [2, 2]
  num_res_units: 2
  norm:
  - instance
  - {affine: true}

model: {_target_: monai_adaseg.models.SavedModel, model: "@bundle_root"}
network: $@model.load_into(@network_def)
anatomy: $@model.anatomy()
preprocessing:
  _target_: monai.transforms.Compose
  transforms:
    - {_target_: monai_adaseg.io.LoadImageCased, keys: image, spatial_dims: 2}
    - {_target_: monai_adaseg.transforms.ToModelGridd, keys: image, size: "@plan#window"}
    - _target_: monai.transforms.ScaleIntensityRangePercentilesd
      keys: image
      lower: 0.5
      upper: 99.5
      b_min: -1
      b_max: 1
      clip: true
inferer: {_target_: monai.inferers.SimpleInferer}
postprocessing:
  _target_: monai.transforms.Compose
  transforms:
    - {_target_: monai_adaseg.transforms.MaskEvidenced, keys: pred, anatomy: "@anatomy", min_confidence: 0.93}
    - {_target_: monai_adaseg.transforms.ConformToAnatomyd, keys: pred, anatomy: "@anatomy"}
    - {_target_: monai_adaseg.transforms.ToFileGridd, keys: pred}
pipeline:
  _target_: monai_adaseg.inference.InferencePipeline
  network: "@network"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  device: "@device"
  precision: "@precision"
  use: "@use"

dataset:
  _target_: monai.data.Dataset
  data: {_target_: monai_adaseg.inference.images_to_predict, inputs: "@dataset_dir", output_dir: "@output_dir"}
  transform: "@preprocessing"
evaluator:
  _target_: monai_adaseg.inference.Predictor
  dataset: "@dataset"
  pipeline: "@pipeline"
  model: "@model"
  overwrite: "@overwrite"
  second_look: "@second_look"
  writer:
    _target_: monai_adaseg.inference.ResultWriter
    output_dir: "@output_dir"
    class_names: "@class_names"
    use: "@use"
    dicom_seg: "@dicom_seg"
    model: "@model"
predictions: $@evaluator.run()
run:
  - $@predictions.exit_if_failed()
