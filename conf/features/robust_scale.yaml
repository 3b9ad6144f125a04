robust_scale:
  columns: null
