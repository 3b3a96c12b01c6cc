# The conditions of Oh and Ye 2021, for any method: 256 pixels, one film a step, no augmentation.
preset: paper
image_size: 256
source_steps: 20000
adapt_steps: 5000
batch_size: 1
learning_rate: 0.0001
val_interval: 500
supervised_loss: {_target_: torch.nn.CrossEntropyLoss}
source_schedule: {_target_: monai_adaseg.methods.schedules.tenfold_drops, _mode_: callable}
adapt_schedule: "@source_schedule"
source_augmentations: []
target_augmentations: []
train#trainer#max_grad_norm: null
