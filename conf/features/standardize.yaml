standardize:
  columns: null
