name: mlp
width: 128
depth: 2
activation: relu  # relu, gelu, silu, tanh, sigmoid
dropout: 0.0
epochs: null
batch_size: null
learning_rate: 0.01
weight_decay: 0.1
restarts: 1
members: null  # 4, or 2 for a very large table
bins: null
early_stopping: true
input_dropout: null
sparsity: 0.2
metric: null  # of early stopping; the log loss
embedding: 0
waves: null
