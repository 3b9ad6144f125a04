defaults:
  - _self_
  - decision
  - hydra_quiet

model_path: null
calibration_path: null  # fresh labelled rows to tune the decision on
output: model.onnx
inputs: encoded  # one matrix of numbers; or columns, for each by its name
imports: null  # your modules or .py files, with classes of your own
