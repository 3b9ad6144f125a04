radial_basis:
  centers: 50
  width: null
  columns: null
