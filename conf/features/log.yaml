log:
  offset: 1.0
  columns: null
