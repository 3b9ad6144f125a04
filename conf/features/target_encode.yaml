target_encode:
  smoothing: 1.0
  pairs: 40
  above: 0  # columns of no more symbols stay as they are
  columns: null
