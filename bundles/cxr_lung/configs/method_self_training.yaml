# An averaged teacher labels the target, the labels are made to fit the priors, and the network learns them.
method_name: self_training
pseudo_label_weight: 1.0
teacher_decay: 0.99
method:
  _target_: monai_adaseg.methods.SelfTraining
  network: "@network_def"
  labeller:
    _target_: monai_adaseg.methods.PseudoLabeller
    anatomy: "@anatomy"
  hard_view:
    _target_: monai_adaseg.methods.adain_kd_views.HardView
    transforms: "@source_augmentations"
  weight: "@pseudo_label_weight"
  decay: "@teacher_decay"
  source_steps: $0 if @start else @source_steps
  adapt_steps: "@adapt_steps"
  supervised_loss: "@supervised_loss"
  source_lr_factor: "@source_schedule"
  adapt_lr_factor: "@adapt_schedule"
  source_free: $not @cohorts.source
