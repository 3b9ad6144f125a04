drop_redundant:
  tolerance: 1.0e-05
  keep: null
  columns: null
