name: mlp_textbook
width: 16
depth: 1
activation: tanh  # relu, gelu, silu, tanh, sigmoid
epochs: null
batch_size: 64
learning_rate: 0.03
weight_decay: 0.0
