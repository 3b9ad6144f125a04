drop_constant:
  threshold: 0.0
  columns: null
