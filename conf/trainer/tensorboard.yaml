defaults: [default, _self_]

logger: tensorboard
