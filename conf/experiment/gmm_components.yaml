# @package _global_
# How many Gaussians in each class?
defaults:
  - override /model: gmm

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.components: 1,2,3,4,6
