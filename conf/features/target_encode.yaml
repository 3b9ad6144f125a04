target_encode:
  smoothing: null
  pairs: 40
  above: 0  # columns of no more categories stay as they are
  columns: null
