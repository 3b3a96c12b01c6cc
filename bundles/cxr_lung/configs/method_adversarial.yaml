# Target maps must pass for source maps (Tsai et al. 2018).
method_name: adversarial
takes_prior: false
prior: null
adversarial_weight: $0.1 if @preset == 'paper' else 0.01
discriminator_lr: 0.0001
method:
  _target_: monai_adaseg.methods.AdversarialAdaptation
  network: "@network_def"
  discriminator:
    _target_: monai_adaseg.networks.OutputDiscriminator
    spatial_dims: $@plan.spatial_dims
    in_channels: $@plan.num_classes
    channels: $64 if @preset == 'paper' else 16
  weight: "@adversarial_weight"
  source_steps: $0 if @start else @source_steps
  adapt_steps: "@adapt_steps"
  supervised_loss: "@supervised_loss"
  source_lr_factor: "@source_schedule"
  adapt_lr_factor: "@adapt_schedule"
optimizers#group_lr: {discriminator: "@discriminator_lr"}
