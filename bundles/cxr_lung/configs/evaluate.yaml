# Predicts a labelled folder with this bundle's weights, then scores the masks.
imports:
  - $from pathlib import Path
  - $from monai_adaseg.reporting.evaluation import evaluate_masks
  - $from monai_adaseg.reporting.evaluation import format_summary
bundle_root: .
dataset_dir: null  # with images/ and labels/
output_dir: evaluation
device: {_target_: monai_adaseg.hardware.choose_device}
predicted:
  _target_: monai.bundle.run
  run_id: predictions
  config_file: $str(Path(@bundle_root, 'configs', 'inference.yaml'))
  bundle_root: $Path(@bundle_root)
  dataset_dir: $@dataset_dir and Path(@dataset_dir)
  output_dir: $Path(@output_dir)
  device: "@device"
summary: $(@predicted, evaluate_masks(@output_dir, @dataset_dir, @output_dir))[1]
initialize: []
run:
  - $print(format_summary(@summary))
