defaults: [auto, _self_]

method: none
