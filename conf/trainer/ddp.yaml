defaults: [default, _self_]

distributed: true
devices: 2  # processes to start, unless torchrun or SLURM has
