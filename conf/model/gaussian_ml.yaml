# @package _global_
# Maximum likelihood is the MAP rule with equal priors.
model:
  name: gaussian_ml
  covariance: full  # full, tied, diag, spherical
  shrinkage: null
  pooling: 0.0
  ridge: 1.0e-09
  fallback: 0.1
decision:
  priors: uniform
