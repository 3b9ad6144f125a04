fisher_projection:
  dimensions: null
  columns: null
