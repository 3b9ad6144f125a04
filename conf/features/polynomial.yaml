polynomial:
  degree: 2
  interactions_only: false
  columns: null
