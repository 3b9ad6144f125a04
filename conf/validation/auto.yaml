method: auto  # 10 folds below 100 rows, one hold-out above 50,000, and 5 between
folds: null  # a number here asks for k-fold
repeats: 1
test_share: 0.2  # of a hold-out
metric: risk  # or accuracy, balanced_accuracy, macro_f1, log_loss, brier, auroc, average_precision
seed: null  # of the folds; by default the run's
