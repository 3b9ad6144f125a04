name: naive_bayes
smoothing: 1.0
ridge: 1.0e-09
fallback: 0.1
