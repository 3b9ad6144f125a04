name: mlp
width: 256
depth: 2
activation: relu  # relu, gelu, silu, tanh, sigmoid
dropout: 0.1
epochs: null
batch_size: null
learning_rate: 0.01
weight_decay: 0.1
restarts: 1
members: 4
bins: 0
early_stopping: true
