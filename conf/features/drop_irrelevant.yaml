drop_irrelevant:
  threshold: null
  significance: 0.001
  bins: 8
  columns: null
