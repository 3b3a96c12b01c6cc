imports: [$import glob]
bundle_root: .
output_dir: $@bundle_root + '/eval'
dataset_dir: data
datalist: "$[{'image': image} for image in sorted(glob.glob(glob.escape(@dataset_dir) + '/images/*.nii*'))]"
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

preprocessing:
  _target_: Compose
  transforms:
    - {_target_: LoadImaged, keys: image, ensure_channel_first: true}
    - {_target_: Orientationd, keys: image, axcodes: RAS}
    - {_target_: Spacingd, keys: image, pixdim: [4.0, 2.5, 2.5]}
    - {_target_: NormalizeIntensityd, keys: image}
dataset: {_target_: Dataset, data: "@datalist", transform: "@preprocessing"}
dataloader: {_target_: DataLoader, dataset: "@dataset", batch_size: 1}
inferer: {_target_: SlidingWindowInferer, roi_size: [16, 32, 32], sw_batch_size: 4}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: Activationsd, keys: pred, softmax: true}
    - {_target_: Invertd, keys: pred, transform: "@preprocessing", orig_keys: image, nearest_interp: false}
    - {_target_: AsDiscreted, keys: pred, argmax: true}
    - {_target_: SaveImaged, keys: pred, output_dir: "@output_dir", output_postfix: "", separate_folder: false}
handlers:
  - _target_: CheckpointLoader
    load_path: $@bundle_root + '/models/model.pt'
    load_dict: {model: "@network"}
    map_location: "@device"
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: "@dataloader"
  network: "@network"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  val_handlers: "@handlers"

run: [$@evaluator.run()]
