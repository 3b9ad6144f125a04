defaults:
  - _self_
  - decision
  - hydra_quiet

model_path: null
calibration_path: null  # fresh labelled rows to tune the decision on
output: model.onnx
