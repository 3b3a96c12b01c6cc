# Bateson et al. 2019: ENet on axial slices at the scans' own spacing, one aligned pair a step, no augmentation.
preset: paper
epochs: 100
source_steps: $@epochs * len(@source_stream)
adapt_steps: $@epochs * len(@source_stream or @target_stream)
val_interval: $len(@source_stream or @target_stream)
batch_size: 1
learning_rate: 0.0005
aligned: true
constraint_weight: 2.5
constraint_normalization: voxels
window_voxels: null
slice_axis: 2
architecture: {name: ENet}
precision: float32
supervised_loss: {_target_: torch.nn.CrossEntropyLoss}
source_schedule: {_target_: monai_adaseg.methods.schedules.constant, _mode_: callable}
adapt_schedule: "@source_schedule"
class_augmentations: []
source_augmentations: []
target_augmentations: []
train#trainer#max_grad_norm: null
