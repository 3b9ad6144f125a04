defaults: [file, _self_]

name: digits
