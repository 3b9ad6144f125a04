ordinal:
  order: null
  columns: null
