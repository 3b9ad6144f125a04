defaults:
  - _self_
  - decision
  - hydra_quiet
  - data: file

model_path: null
calibration_path: null  # fresh labelled rows to tune the decision on
output: null  # .csv, .xlsx or .parquet; standard output by default
carry: null  # input columns to copy
sort_by: null  # a column of the output, the greatest first
ascending: false
top: null  # rows to keep of the sorted list
explain: null  # reasons to give for each row
device: auto
imports: null  # your modules or .py files, with classes of your own
