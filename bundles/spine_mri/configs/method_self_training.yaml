# An averaged teacher labels the target, the labels are made to fit the priors, and the network learns them.
method_name: self_training
pseudo_label_weight: 1.0
teacher_decay: 0.99
intensity_weight: 1.0
method:
  _target_: monai_adaseg.methods.SelfTraining
  network: "@network_def"
  labeller:
    _target_: monai_adaseg.methods.PseudoLabeller
    anatomy: $@anatomy if @bounds_axis is None else None
    slice_axis: $@bounds_axis if @plan.spatial_dims == 3 else None
    intensity_weight: "@intensity_weight"
    radius: $@plan.strides[0]
  inferer: $@train#inferer if @plan.spatial_dims == 3 else None
  hard_view:
    _target_: monai_adaseg.methods.adain_kd_views.HardView
    transforms: $[*@source_window, *@source_augmentations] if @plan.spatial_dims == 3 else @source_augmentations[1:]
  weight: "@pseudo_label_weight"
  decay: "@teacher_decay"
  source_steps: $0 if @start else @source_steps
  adapt_steps: "@adapt_steps"
  supervised_loss: "@supervised_loss"
  source_lr_factor: "@source_schedule"
  adapt_lr_factor: "@adapt_schedule"
  source_free: $not @cohorts.source
