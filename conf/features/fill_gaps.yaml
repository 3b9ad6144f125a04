fill_gaps:
  strategy: mean  # mean, median, zero
  indicators: false
  columns: null
