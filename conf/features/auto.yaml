# @package _global_
# The model's usual preparation.
features: null
