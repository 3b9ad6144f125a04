defaults: [auto, _self_]

method: loo
