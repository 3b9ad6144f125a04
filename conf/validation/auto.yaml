method: auto  # leave-one-out below 100 rows, one hold-out above 50,000, and 5 folds between
folds: null  # a number here asks for k-fold
repeats: 1
test_share: 0.2  # of a hold-out
seed: null  # of the folds; by default the run's
