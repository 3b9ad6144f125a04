"""A saved model on later rows: whether it keeps its promises, and which columns have drifted."""
