pixels:
  columns: null
  size: null
  grey: false
