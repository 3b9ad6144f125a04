defaults:
  - _self_
  - decision
  - hydra_folder
  - data: digits
  - features: auto
  - validation: auto

budget: 120  # seconds; null is no limit
models: null  # some names of model=, instead of all
finetune: true
device: auto
seed: 0
output_dir: null  # a new folder in outputs/
report: true
importance: auto  # true, false, or auto: with a report, if it is quick
imports: null  # your modules or .py files, with classes of your own
