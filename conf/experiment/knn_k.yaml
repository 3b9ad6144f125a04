# @package _global_
# How many neighbours?
defaults:
  - override /model: knn

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.k: 1,3,5,7,11,15
