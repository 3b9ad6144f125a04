# @package _global_
# How many hidden layers?
defaults:
  - override /model: mlp

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.depth: 0,1,2,3
