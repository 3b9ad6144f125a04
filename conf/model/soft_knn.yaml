name: soft_knn
width: 128
depth: 1
dimensions: 32
steps: null
learning_rate: 0.02
bins: 16
metric: null  # of early stopping; the log loss
