decision:
  priors: null  # counts, uniform, estimate, or each class's share
  costs: null  # {true: {decided: cost}}, [[true, decided, cost], ...], a matrix or a CSV file
  reject_cost: null
  calibration: null  # none, temperature, isotonic or auto
  operating_point: null  # {class: fraud, recall: 0.9}; or precision, or false_alarms
  max_error: null  # among the rows that are not rejected
  coverage: null  # of prediction sets
  coverage_by_class: null
  unfamiliar: null  # the rate of false alarms
