defaults:
  - _self_
  - decision
  - hydra_quiet

model_path: null
output: model.onnx
