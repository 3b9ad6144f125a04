defaults: [default, _self_]

logger: csv
