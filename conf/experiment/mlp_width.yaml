# @package _global_
# How many hidden units?
defaults:
  - override /model: mlp

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.width: 4,16,64,256
