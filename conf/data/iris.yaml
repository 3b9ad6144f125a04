defaults: [file, _self_]

name: iris
