# One generator segments and translates, then distils the two into a direct path (Oh and Ye 2021).
# These are the fast settings; docs/adain.md says where they leave the paper.
method_name: adain_kd
prior: null  # any prior adds the size penalty to distillation
architecture:
  name: AdaINGenerator
  width: 16
  max_width: 64
  bottleneck_blocks: 1
  skips: true
  residual_translation: true
source_steps: 3000
joint_steps: 600
distil_steps: 1400
batch_size: 4
weights:
  segmentation: 5.0
  mask_style: 1.0
  mask_cycle: 0.0
  adversarial: 1.0
  r1: 0.2
  cycle: 1.0
  style: 1.0
  diversity: 0.2
  inter: 4.0
  intra: 1.0
  keep_mask: 1.0
  translated: 1.0
code_generator:
  _target_: monai_adaseg.networks.AdaINCodeGenerator
  width: 32
style_encoder:
  _target_: monai_adaseg.networks.MultiHeadStyleEncoder
  spatial_dims: $@plan.spatial_dims
  mask_channels: $@plan.num_classes
  image_size: 32
  width: 8
  max_width: 32
discriminator:
  _target_: monai_adaseg.networks.MultiHeadDiscriminator
  spatial_dims: $@plan.spatial_dims
  image_size: 32
  width: 16
  max_width: 32
# The discriminator must see the source as it is, so the method augments and the stream does not.
source_stream#transforms: ["@add_background"]
method:
  _target_: monai_adaseg.methods.AdaINDistillation
  network: "@network_def"
  code_generator: "@code_generator"
  style_encoder: "@style_encoder"
  discriminator: "@discriminator"
  source_steps: $0 if @start else @source_steps
  joint_steps: "@joint_steps"
  distil_steps: "@distil_steps"
  weights: "@weights"
  supervised_loss: "@supervised_loss"
  target_terms: $dict(size=@size_term) if @prior else None
  codes: [alternating]
  same_domain_share: 0.0
  auxiliary_batch_size: 1
  hard_view:
    _target_: monai_adaseg.methods.HardView
    transforms: "@source_augmentations"
  teacher:
    _target_: monai_adaseg.methods.TwoPathTeacher
    direct_share: 0.5
    anatomy: $@anatomy if @region_rules else None
  ema_decay: 0.99
  patience: null
  source_lr_factor: "@source_schedule"
  joint_lr_factor: "@adapt_schedule"
  distil_lr_factor: "@adapt_schedule"
optimizers#betas: [0.9, 0.99]
optimizers#group_lr: {code_generator: 0.0001, style_encoder: 0.0005, discriminator: 0.001}
