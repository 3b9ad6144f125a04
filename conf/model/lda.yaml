name: lda
covariance: tied  # full, tied, diag, spherical
shrinkage: null
pooling: 0.0
ridge: 1.0e-09
fallback: 0.1
