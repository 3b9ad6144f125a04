defaults:
  - _self_
  - decision
  - hydra_folder
  - data: digits
  - features: auto
  - validation: auto

preset: balanced  # or quick, or thorough
budget: null  # a cap in seconds, which cuts the end off the list
models: null  # some names of model=, instead of the preset's
monotone: null  # {Income: good}: more Income never makes good less likely
finetune: false
device: auto
seed: 0
output_dir: null  # a new folder in outputs/
report: true
importance: auto  # true, false, or auto: with a report, if it is quick
imports: null  # your modules or .py files, with classes of your own
