name: qda
covariance: full  # full, tied, diag, spherical
shrinkage: 0.0
pooling: 0.0
ridge: 1.0e-09
fallback: 0.1
