one_hot:
  most: null  # categories of each column; null is all
  impute: false  # the categories' shares for a missing one, if training had none
  columns: null
