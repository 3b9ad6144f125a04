"""Which classifier to use, and with which hyperparameters: the search, its ranking, and `compare`."""
