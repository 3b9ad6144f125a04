defaults: [auto, _self_]

method: holdout
