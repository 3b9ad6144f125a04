defaults:
  - _self_
  - decision
  - hydra_folder
  - data: file

model_path: null
calibration_path: null  # fresh labelled rows to tune the decision on
importance: auto  # true, false, or auto: with a report, if it is quick
device: auto
output_dir: null  # a new folder in outputs/
report: true
imports: null  # your modules or .py files, with classes of your own
