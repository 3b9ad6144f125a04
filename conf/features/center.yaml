center:
  columns: null
