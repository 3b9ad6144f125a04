log_mel:
  columns: null
  bands: 32
  frames: 12
  rate: null
