# Confident target maps, with class ratios that the prior allows (AdaMI; with norm_only, as TENT).
method_name: entropy
entropy_weight: 1.0
class_ratio_weight: 10.0
norm_only: false
# Any sure mask of the right size is a minimum of these terms, so the network must not move far.
adapt_steps: 200
adapt_schedule: {_target_: monai_adaseg.methods.schedules.warm_cosine, _mode_: callable, peak: 0.01}
method:
  _target_: monai_adaseg.methods.ConstrainedAdaptation
  network: "@network_def"
  target_terms:
    entropy: {_target_: monai_adaseg.methods.EntropyTerm, weight: "@entropy_weight"}
    class_ratio:
      _target_: monai_adaseg.methods.ClassRatioTerm
      weight: "@class_ratio_weight"
  norm_only: "@norm_only"
  source_steps: $0 if @start else @source_steps
  adapt_steps: "@adapt_steps"
  supervised_loss: "@supervised_loss"
  source_lr_factor: "@source_schedule"
  adapt_lr_factor: "@adapt_schedule"
  source_free: $not @cohorts.source
