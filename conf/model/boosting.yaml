name: boosting
trees: 2000
depth: 5
learning_rate: 0.08
column_share: 0.5
bins: 128
l2: 3.0
early_stopping: true
