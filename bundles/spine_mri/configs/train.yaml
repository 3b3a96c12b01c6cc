# Trains on volumes. Overlays follow in this order: preset_*.yaml, method_*.yaml, multi_gpu_train.yaml.

# Files
bundle_root: .
dataset_dir: null  # the labelled source
target_dir: null
monitor_dir: null  # labelled target scans, for a report-only curve
output_dir: null
from_model: null
prior_file: null
source_contrast: null
target_contrast: null
resume: false

# Recipe
method_name: self_training
preset: fast
seed: 0
class_names: null  # of the foreground classes, in order
takes_prior: true
prior: source
prior_margin: 0.1
prior_sizes: null
regressor_steps: 400
constraint_weight: 1.0
constraint_normalization: relative
pseudo_label_weight: 1.0
teacher_decay: null  # the teacher stays the source model
keep_source: false  # whether self-training goes on learning the source masks
region_rules: true  # pseudo-labels get no more regions than the source masks have
intensity_weight: 1.0
source_steps: 2000
adapt_steps: 400
batch_size: 2
learning_rate: 0.003
validation_fraction: 0.1
val_interval: 100
aligned: false  # serve the same slice of paired source and target scans

# Grid and network. What is null is derived from the source scans.
window_voxels: 180000
spacing: null
window: null
slice_axis: null  # 2 for a 2D network on axial slices
architecture:
  name: UNet
  channels: [16, 32, 64, 96, 128]
  strides: $@data_plan.strides
  num_res_units: 2
  norm: [instance, {affine: true}]
  act: leakyrelu

# Hardware
device: {_target_: monai_adaseg.hardware.choose_device}
precision: auto
cuda_graphs: true  # set it to false if a handler of yours changes the method within a stage
num_workers: 0
checkpoint_seconds: 60

start:
  _target_: monai_adaseg.models.SavedModel
  _disabled_: $not @from_model
  model: "@from_model"
cohorts:
  _target_: monai_adaseg.data.Cohorts
  spatial_dims: 3
  source: "@dataset_dir"
  target: "@target_dir"
  monitor: "@monitor_dir"
  target_masks: $@prior == 'true_size' or (@prior == 'tags' and not @prior_file)
  source_contrast: "@source_contrast"
  target_contrast: "@target_contrast"
  validation_fraction: "@validation_fraction"
  seed: "@seed"
derive_plan:
  _target_: monai_adaseg.data.plan_volumes
  _mode_: callable
  window_voxels: "@window_voxels"
  spacing: "@spacing"
  window: "@window"
  slice_axis: "@slice_axis"
data_plan: $@start.plan_for(3) if @start else @derive_plan(@cohorts.source_facts)
blueprint:
  _target_: monai_adaseg.engines.Blueprint
  description: "@architecture"
  plan: "@data_plan"
  cohorts: "@cohorts"
  seed: "@seed"
  start: "@start"
plan: $@blueprint.plan
network_def: $@blueprint.network

anatomy: >-
  $@cohorts.fit_anatomy(@plan.num_classes, @prior_margin) if @cohorts.source else @start.anatomy(@prior_margin)
size_prior:
  _target_: monai_adaseg.priors.make_prior
  name: "@prior"
  source: $@anatomy.sizes
  file: "@prior_file"
  sizes: "@prior_sizes"
  margin: "@prior_margin"
  fit_regressor:
    _target_: monai_adaseg.engines.fit_regressor_prior
    _mode_: callable
    source: "@source_stream"
    target: "@target_dataset"
    plan: "@plan"
    steps: "@regressor_steps"
    seed: "@seed"
    device: "@device"
# Per-slice bounds run along a 2D network's own axis, or else axially.
bounds_axis: $@plan.slice_axis if @plan.slice_axis is not None else 2 if @size_prior and @size_prior.per_slice else None
size_term:
  _target_: monai_adaseg.methods.BoundsTerm
  weight: "@constraint_weight"
  loss:
    _target_: monai_adaseg.losses.SizeConstraintLoss
    softmax: true
    include_background: false
    slice_axis: $@bounds_axis if @plan.spatial_dims == 3 else None
    normalization: "@constraint_normalization"

supervised_loss: {_target_: monai.losses.DiceCELoss, softmax: true, include_background: false, batch: true}
source_schedule: {_target_: monai_adaseg.methods.schedules.warm_cosine, _mode_: callable}
adapt_schedule: {_target_: monai_adaseg.methods.schedules.warm_cosine, _mode_: callable, peak: 0.5}
method:
  _target_: monai_adaseg.methods.SelfTraining
  network: "@network_def"
  labeller:
    _target_: monai_adaseg.methods.PseudoLabeller
    anatomy: >-
      $@anatomy if @region_rules and @bounds_axis is None and @anatomy.describes(@cohorts.served_grids) else None
    slice_axis: $@bounds_axis if @plan.spatial_dims == 3 else None
    intensity_weight: "@intensity_weight"
    radius: $@plan.strides[0]
  inferer: $@train#inferer if @plan.spatial_dims == 3 else None
  hard_view:
    _target_: monai_adaseg.methods.HardView
    transforms: $[*@source_window, *@source_augmentations] if @plan.spatial_dims == 3 else @source_augmentations[1:]
  weight: "@pseudo_label_weight"
  decay: "@teacher_decay"
  source_steps: $0 if @start else @source_steps
  adapt_steps: "@adapt_steps"
  supervised_loss: "@supervised_loss"
  source_lr_factor: "@source_schedule"
  adapt_lr_factor: "@adapt_schedule"
  source_free: $not (@keep_source and @cohorts.source)
optimizers:
  _target_: monai_adaseg.engines.build_optimizers
  method: "@method"
  lr: "@learning_rate"

load_image: {_target_: monai_adaseg.io.LoadImageCased, keys: image}
load_labelled: {_target_: monai_adaseg.io.LoadImageCased, keys: [image, label], num_classes: $@plan.num_classes}
regrid_image: {_target_: monai_adaseg.transforms.ToModelGridd, keys: image, spacing: $@plan.spacing}
scale:
  _target_: monai.transforms.ScaleIntensityRangePercentilesd
  keys: image
  lower: 0.5
  upper: 99.5
  b_min: -1
  b_max: 1
  clip: true
postprocessing: {_target_: monai_adaseg.transforms.ToFileGridd, keys: pred}

# These need true masks. Those that follow also make the hard view of pseudo-labelled scans.
class_augmentations:
  - {_target_: monai_adaseg.transforms.RandClassContrastd, keys: image, prob: 0.5}
source_augmentations:
  - _target_: monai_adaseg.transforms.RandWarpd
    keys: [image, label]
    prob: 0.9
    rotate: $@plan.rotations(0.3)
    scale: $@plan.per_axis(0.2)
    shift: $@plan.per_axis(0.08)
    bend: $@plan.per_axis(0.05)
  - {_target_: monai_adaseg.transforms.RandIntensityCurved, keys: image, prob: 0.6}
  - {_target_: monai_adaseg.transforms.RandGINd, keys: image, prob: 0.6}
target_augmentations: []
source_window:
  - {_target_: monai.transforms.RandSpatialCropd, keys: [image, label], roi_size: $@plan.window}
  - {_target_: monai.transforms.SpatialPadd, keys: image, spatial_size: $@plan.window, value: -1}
  - {_target_: monai.transforms.SpatialPadd, keys: label, spatial_size: $@plan.window}
# A bound needs all that it covers: the whole scan, or a slab of whole slices.
target_window:
  - _target_: monai.transforms.RandSpatialCropd
    keys: image
    roi_size: $@plan.slab(@bounds_axis) if @size_prior else @plan.window
  - {_target_: monai.transforms.SpatialPadd, keys: image, spatial_size: $@plan.window, value: -1}
  - {_target_: monai.transforms.DivisiblePadd, keys: image, k: $@plan.multiple, value: -1}
add_background: {_target_: monai_adaseg.transforms.AddBackgroundd, keys: label}
add_bounds:
  _target_: monai_adaseg.transforms.SizeBoundsd
  _disabled_: $not @size_prior
  keys: image
  prior: "@size_prior"
  slice_axis: "@bounds_axis"

source_stream:
  _target_: monai_adaseg.data.Stream
  dataset: "@train#dataset"
  transforms: $[*@source_window, *@class_augmentations, *@source_augmentations, @add_background]
  batch_size: "@batch_size"
  slice_axis: $@plan.slice_axis
target_dataset:
  _target_: monai.data.CacheDataset
  data: $@cohorts.target
  transform: {_target_: monai.transforms.Compose, transforms: ["@load_image", "@regrid_image", "@scale"]}
  progress: false
target_stream:
  _target_: monai_adaseg.data.Stream
  dataset: "@target_dataset"
  transforms: $[*@target_window, *@target_augmentations, @add_bounds]
  batch_size: "@batch_size"
  slice_axis: $@plan.slice_axis

validate:
  preprocessing: {_target_: monai.transforms.Compose, transforms: ["@load_labelled", "@regrid_image", "@scale"]}
  dataset:
    _target_: monai.data.CacheDataset
    data: $@cohorts.validation
    transform: "@validate#preprocessing"
    progress: false
  monitor_dataset:
    _target_: monai.data.CacheDataset
    data: $@cohorts.monitor
    transform: "@validate#preprocessing"
    progress: false

train:
  preprocessing:
    _target_: monai.transforms.Compose
    transforms:
      - "@load_labelled"
      - _target_: monai_adaseg.transforms.ToModelGridd
        keys: [image, label]
        spacing: $@plan.spacing
        num_classes: $@plan.num_classes
      - "@scale"
  dataset:
    _target_: monai.data.CacheDataset
    data: $@cohorts.source
    transform: "@train#preprocessing"
    progress: false
  inferer:
    _target_: monai_adaseg.inference.PlannedWindowInferer
    window: $@plan.window
    multiple: $@plan.multiple
    slice_axis: $@plan.slice_axis
  handlers:
    - _target_: monai_adaseg.engines.DiceMonitor
      source: "@validate#dataset"
      target: "@validate#monitor_dataset"
      inferer: "@train#inferer"
      postprocessing: "@postprocessing"
      interval: "@val_interval"
    - _target_: monai_adaseg.engines.TrainingProgress
    - {_target_: monai_adaseg.engines.TensorBoardCurves, output_dir: "@output_dir"}
  trainer:
    _target_: monai_adaseg.engines.AdaptationTrainer
    device: "@device"
    method: "@method"
    optimizers: "@optimizers"
    batches:
      _target_: monai_adaseg.data.SeededBatches
      source: "@source_stream"
      target: "@target_stream"
      seed: "@seed"
      aligned: "@aligned"
      num_workers: "@num_workers"
    max_epochs: null  # stops early, after that many hundred steps
    precision: "@precision"
    cuda_graphs: "@cuda_graphs"
    max_grad_norm: 5.0
    train_handlers: $[*@train#handlers, @review]

review:
  _target_: monai_adaseg.engines.AdaptationReview
  target: $@target_dataset if @target_stream else []
  inferer: "@train#inferer"
  evidence: {_target_: monai_adaseg.transforms.MaskEvidenced, keys: pred, anatomy: "@anatomy"}
  starts_trained: $@start is not None

overrides: null
provenance:
  _target_: monai_adaseg.engines.Provenance
  settings:
    method: "@method_name"
    preset: "@preset"
    prior: "@prior"
    seed: "@seed"
    class_names: "@class_names"
    prior_margin: "@prior_margin"
    batch_size: "@batch_size"
    learning_rate: "@learning_rate"
  method: "@method"
  blueprint: "@blueprint"
  cohorts: "@cohorts"
  anatomy: "@anatomy"
  prior: "@size_prior"
  start: "@start"
  overrides: "@overrides"
  prior_file: "@prior_file"
training_run:
  _target_: monai_adaseg.engines.TrainingRun
  output_dir: "@output_dir"
  bundle_root: "@bundle_root"
  resume: "@resume"
  checkpoint_seconds: "@checkpoint_seconds"

run:
  - $@training_run.train(@train#trainer, @provenance, @review)
