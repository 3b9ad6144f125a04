decision:
  priors: null  # counts, uniform, estimate, or each class's share
  costs: null  # {true: {decided: cost}}, [[true, decided, cost], ...], a matrix or a CSV file
  reject_cost: null
