# Oh and Ye 2021 at full size, for a GPU.
architecture: {name: AdaINGenerator}
source_steps: 0
joint_steps: 20000
distil_steps: 5000
batch_size: 1
learning_rate: 0.0001
val_interval: 500
weights#r1: 1.0
weights#cycle: 2.0
weights#diversity: 1.0
weights#inter: 10.0
weights#keep_mask: 0.0
weights#translated: 0.0
code_generator#width: 512
style_encoder#image_size: 256
style_encoder#width: 64
style_encoder#max_width: 512
discriminator#image_size: 256
discriminator#width: 64
discriminator#max_width: 512
supervised_loss:
  _target_: torch.nn.CrossEntropyLoss
  weight: $torch.tensor([0.7] + [1.0] * (@plan.num_classes - 1))
adapt_schedule: {_target_: monai_adaseg.methods.schedules.tenfold_drops, _mode_: callable}
method#codes: [latent, reference]
method#same_domain_share: 0.5
method#auxiliary_batch_size: null
method#hard_view: null
method#teacher: null
method#ema_decay: 0.999
method#patience: 10
optimizers#betas: [0.0, 0.99]
optimizers#weight_decay: 0.0001
optimizers#group_lr: {code_generator: 0.000001}
