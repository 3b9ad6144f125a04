one_hot:
  most: null  # symbols of each column; null is all
  impute: false  # the symbols' shares for a missing one, if training had none
  columns: null
