linear:
  shift: 0.0
  rotate: 0.0
  scale: 1.0
  matrix: null
  learnable: true
  columns: null
