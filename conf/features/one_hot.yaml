one_hot:
  most: null  # symbols of each column; null is all
  columns: null
