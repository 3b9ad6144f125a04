defaults: [file, _self_]

name: wine
