"""A saved model on later rows: whether its metrics are still those of validation, and which columns have drifted."""
