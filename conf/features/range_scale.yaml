range_scale:
  low: 0.0
  high: 1.0
  columns: null
