one_hot:
  columns: null
