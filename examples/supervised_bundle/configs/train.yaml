imports: [$import glob]
bundle_root: .
ckpt_dir: $@bundle_root + '/models'
dataset_dir: data
images: $sorted(glob.glob(glob.escape(@dataset_dir) + '/images/*.nii*'))
labels: $sorted(glob.glob(glob.escape(@dataset_dir) + '/labels/*.nii*'))
datalist: "$[{'image': image, 'label': label} for image, label in zip(@images, @labels, strict=True)]"
spacing: [4.0, 2.5, 2.5]
patch_size: [16, 32, 32]
epochs: 100
val_interval: 10
device: $torch.device('cuda:0' if torch.cuda.is_available() else 'cpu')

network_def:
  _target_: UNet
  spatial_dims: 3
  in_channels: 1
  out_channels: 2
  channels: [8, 16, 32]
  strides: [2, 2]
  num_res_units: 1
network: $@network_def.to(@device)
loss: {_target_: DiceCELoss, to_onehot_y: true, softmax: true}
optimizer: {_target_: torch.optim.Adam, params: $@network.parameters(), lr: 0.01}

train:
  deterministic_transforms:
    - {_target_: LoadImaged, keys: [image, label], ensure_channel_first: true}
    - {_target_: Orientationd, keys: [image, label], axcodes: RAS}
    - {_target_: Spacingd, keys: [image, label], pixdim: "@spacing", mode: [bilinear, nearest]}
    - {_target_: NormalizeIntensityd, keys: image}
    - {_target_: SpatialPadd, keys: [image, label], spatial_size: "@patch_size"}
  random_transforms:
    - _target_: RandCropByPosNegLabeld
      keys: [image, label]
      label_key: label
      spatial_size: "@patch_size"
      num_samples: 2
    - {_target_: RandFlipd, keys: [image, label], spatial_axis: 0, prob: 0.5}
  preprocessing:
    _target_: Compose
    transforms: $@train#deterministic_transforms + @train#random_transforms
  dataset: {_target_: CacheDataset, data: "$@datalist[:-1]", transform: "@train#preprocessing"}
  dataloader: {_target_: DataLoader, dataset: "@train#dataset", batch_size: 1, shuffle: true}
  inferer: {_target_: SimpleInferer}
  postprocessing:
    _target_: Compose
    transforms:
      - {_target_: AsDiscreted, keys: [pred, label], argmax: [true, false], to_onehot: 2}
  handlers:
    - {_target_: ValidationHandler, validator: "@validate#evaluator", interval: "@val_interval"}
    - _target_: StatsHandler
      tag_name: train_loss
      output_transform: $monai.handlers.from_engine(['loss'], first=True)
    - _target_: CheckpointSaver
      save_dir: "@ckpt_dir"
      save_dict: {model: "@network"}
      save_final: true
      final_filename: model.pt
  key_metric:
    train_dice:
      _target_: MeanDice
      include_background: false
      output_transform: $monai.handlers.from_engine(['pred', 'label'])
  trainer:
    _target_: SupervisedTrainer
    max_epochs: "@epochs"
    device: "@device"
    train_data_loader: "@train#dataloader"
    network: "@network"
    loss_function: "@loss"
    optimizer: "@optimizer"
    inferer: "@train#inferer"
    postprocessing: "@train#postprocessing"
    key_train_metric: "@train#key_metric"
    train_handlers: "@train#handlers"

validate:
  preprocessing: {_target_: Compose, transforms: "%train#deterministic_transforms"}
  dataset: {_target_: CacheDataset, data: "$@datalist[-1:]", transform: "@validate#preprocessing"}
  dataloader: {_target_: DataLoader, dataset: "@validate#dataset", batch_size: 1}
  inferer: {_target_: SlidingWindowInferer, roi_size: "@patch_size", sw_batch_size: 4}
  postprocessing: "%train#postprocessing"
  handlers:
    - {_target_: StatsHandler, iteration_log: false}
  key_metric:
    val_dice: "%train#key_metric#train_dice"
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataloader"
    network: "@network"
    inferer: "@validate#inferer"
    postprocessing: "@validate#postprocessing"
    key_val_metric: "@validate#key_metric"
    val_handlers: "@validate#handlers"

initialize: [$monai.utils.set_determinism(seed=0)]
run: [$@train#trainer.run()]
