defaults: [auto, _self_]

method: kfold
