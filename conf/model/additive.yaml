name: additive
bins: 16
pairs: 8
l2: 1.0
