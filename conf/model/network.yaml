name: network
module:
  _target_: null  # your nn.Module, as in my_file.Net
arguments: null  # its own, as in model.arguments.width=64
head: null  # the name of a model, or its options with that name
shape: null  # of a row, as in [1,28,28]
epochs: null
batch_size: 64
learning_rate: 0.003
weight_decay: 0.01
early_stopping: true
optimizer: null  # as in {_target_: torch.optim.SGD, lr: 0.1}
scheduler: null
loss: null
augment: null  # as in {_target_: torchvision.transforms.v2.RandomHorizontalFlip}
