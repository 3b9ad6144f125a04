defaults: [file, _self_]

name: breast_cancer
