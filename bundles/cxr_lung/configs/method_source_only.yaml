# Supervised training alone. With from_model it fine-tunes.
method_name: source_only
takes_prior: false
prior: null
target_stream: null
method:
  _target_: monai_adaseg.methods.SourceOnly
  network: "@network_def"
  source_steps: "@source_steps"
  supervised_loss: "@supervised_loss"
  source_lr_factor: "@source_schedule"
