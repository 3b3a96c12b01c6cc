# Adds the size constraint to a supervised bundle. List it after that bundle's training config, and give target_dir.
size_weight: 1.0
size_prior: {_target_: monai_adaseg.priors.SourcePrior, masks: "@labels"}

# Whole volumes, prepared as the bundle prepares its own: a bound on the whole image says nothing of a patch.
target_transforms:
  - {_target_: LoadImaged, keys: image, ensure_channel_first: true}
  - {_target_: Orientationd, keys: image, axcodes: RAS}
  - {_target_: Spacingd, keys: image, pixdim: "@spacing"}
  - {_target_: NormalizeIntensityd, keys: image}
  - {_target_: monai_adaseg.transforms.SizeBoundsd, keys: image, prior: "@size_prior"}
target_dataset:
  _target_: CacheDataset
  data: "$[{'image': image} for image in sorted(glob.glob(glob.escape(@target_dir) + '/images/*.nii*'))]"
  transform: {_target_: Compose, transforms: "@target_transforms"}

constrained_loss:
  _target_: monai_adaseg.losses.TwoStreamLoss
  network: "$lambda image: @validate#inferer(image, @network)"  # in the windows that it will predict in
  supervised: "@loss"
  weight: "@size_weight"
  constraint:
    _target_: monai_adaseg.losses.SizeConstraintLoss
    softmax: true
    include_background: false
    normalization: relative

train#trainer#loss_function: "@constrained_loss"
train#trainer#prepare_batch: $@constrained_loss.prepare_batch
train#trainer#train_data_loader:
  _target_: monai_adaseg.data.TwoStreamLoader
  source: "@train#dataloader"
  target: {_target_: DataLoader, dataset: "@target_dataset", batch_size: 1, shuffle: true}
