# The source loss, plus a penalty on target sizes outside the prior's bounds (Bateson et al. 2019).
method_name: constrained
method:
  _target_: monai_adaseg.methods.ConstrainedAdaptation
  network: "@network_def"
  target_terms: {size: "@size_term"}
  source_steps: $0 if @start else @source_steps
  adapt_steps: "@adapt_steps"
  supervised_loss: "@supervised_loss"
  source_lr_factor: "@source_schedule"
  adapt_lr_factor: "@adapt_schedule"
  source_free: $not @cohorts.source
