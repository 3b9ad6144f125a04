defaults:
  - _self_
  - decision
  - hydra_folder
  - data: digits
  - features: auto
  - model: mlp
  - validation: auto
  - trainer: default
  - experiment: null

like: null  # a run of train or compare, whose model, order and decision are to be repeated
select: null  # auto, or the values to try, as in {k: [1, 3, 5]}
monotone: null  # {Income: good}: more Income never makes good less likely
finetune: false
finetuning:
  loss: null  # log_loss or cost
  steps: null
  batch_size: null
  learning_rate: null
device: auto
seed: 0
output_dir: null  # a new folder in outputs/
resume: null  # the output_dir of an interrupted run
report: true
importance: auto  # true, false, or auto: with a report, if it is quick
imports: null  # your modules or .py files, with classes of your own
