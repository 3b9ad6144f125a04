defaults:
  - _self_
  - decision
  - hydra_quiet
  - data: file

model_path: null
output: null  # .csv or .parquet; standard output by default
device: auto
